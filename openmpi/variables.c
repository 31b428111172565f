#include "openmpi/variables.h"

#include <opal_config.h>
// Open MPI's configuration comes before its other headers.
#include <opal/constants.h>
#include <opal/mca/base/mca_base_var.h>
#include <opal/mca/base/mca_base_vari.h>
#include <opal/util/proc.h>
#include <stdlib.h>
#include <string.h>

static const char* project_of(const char* framework) {
    return strcmp(framework, "osc") == 0 ? "ompi" : "opal";
}

static int add_variable(const char* framework, const char* component, const char* name,
                        const char* help, mca_base_var_type_t type, mca_base_var_enum_t* spellings,
                        void* storage) {
    return mca_base_var_register(project_of(framework), framework, component, name, help, type,
                                 spellings, 0, MCA_BASE_VAR_FLAG_DWG, OPAL_INFO_LVL_3,
                                 MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static void visit_if_set(int index, farside_text_visitor visit, void* context) {
    const mca_base_var_t* variable = NULL;
    if (mca_base_var_get(index, &variable) != OPAL_SUCCESS) return;
    if (variable->mbv_type != MCA_BASE_VAR_TYPE_STRING) return;

    const char* const* value = NULL;
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    if (mca_base_var_get_value(index, &value, &source, NULL) != OPAL_SUCCESS) return;
    if (source != MCA_BASE_VAR_SOURCE_DEFAULT) visit(*value ? *value : "", context);
}

void farside_variable_declare(const char* framework, const char* component, const char* name,
                              const char* default_value, const char* help,
                              farside_text_visitor visit, void* context) {
    int index = mca_base_var_find(NULL, framework, component, name);
    if (index < 0) {
        // Never freed: Open MPI may write here after it has unloaded the component that asked.
        const char** storage = malloc(sizeof *storage);
        if (!storage) return;
        *storage = default_value;
        index =
            add_variable(framework, component, name, help, MCA_BASE_VAR_TYPE_STRING, NULL, storage);
        if (index >= 0 && !component) {
            const int group = mca_base_var_group_find("ompi", "osc", "farside");
            if (group >= 0) mca_base_var_group_add_var(group, index);
        }
    }
    visit_if_set(index, visit, context);
}

void farside_variable_read(const char* framework, const char* component, const char* name,
                           farside_text_visitor visit, void* context) {
    int index = mca_base_var_find(NULL, framework, component, name);
    if (index >= 0) {
        visit_if_set(index, visit, context);
        return;
    }
    // Only registering a variable makes Open MPI look it up in the parameter files.
    char* storage = NULL;
    index =
        add_variable(framework, component, name, NULL, MCA_BASE_VAR_TYPE_STRING, NULL, &storage);
    if (index < 0) return;
    visit_if_set(index, visit, context);
    mca_base_var_deregister(index);
}

int farside_variable_verbosity(const char* framework) {
    int index = mca_base_var_find(NULL, framework, "base", "verbose");
    if (index >= 0) {
        const int* value = NULL;
        return mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS ? *value : 0;
    }
    // Static, because a registration that rejects the user's value keeps the address.
    static int level;
    level = 0;
    index = add_variable(framework, "base", "verbose", NULL, MCA_BASE_VAR_TYPE_INT,
                         &mca_base_var_enum_verbose, &level);
    if (index >= 0) mca_base_var_deregister(index);
    return level;
}

int farside_world_rank(void) { return (int)OPAL_PROC_MY_NAME.vpid; }

const char* farside_node_name(void) { return opal_process_info.nodename; }
