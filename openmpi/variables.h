#pragma once

// Open MPI's variable registry, for parameters.cpp. A variable's name is in three parts, of which
// the last two may be null: "btl", "tcp", "if_include".

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*farside_text_visitor)(const char* text, void* context);

/// Declares a string variable, unless it exists, and visits its value if the user set one.
/// `ompi_info` lists one that has no component under the osc component.
void farside_variable_declare(const char* framework, const char* component, const char* name,
                              const char* default_value, const char* help,
                              farside_text_visitor visit, void* context);

/// Visits the value that the user gave a string variable of Open MPI's, if any, even when its
/// owner isn't loaded.
void farside_variable_read(const char* framework, const char* component, const char* name,
                           farside_text_visitor visit, void* context);

/// FRAMEWORK_base_verbose, even when the framework isn't open.
int farside_variable_verbosity(const char* framework);

/// This process's rank in its job, and its node. Known once components are being opened.
int farside_world_rank(void);
const char* farside_node_name(void);

#ifdef __cplusplus
}
#endif
