// All that differs between mca_btl_uct.so, mca_btl_verbs.so and mca_btl_ofi.so.

#include "openmpi/btl/module.h"

#define DEFINE_COMPONENT(name)                                                           \
    OPAL_MODULE_DECLSPEC mca_btl_base_component_t mca_btl_##name##_component = {         \
        .btl_version = {MCA_BTL_DEFAULT_VERSION(#name),                                  \
                        .mca_register_component_params = farside_btl_component_register, \
                        .mca_open_component = farside_btl_component_open,                \
                        .mca_close_component = farside_btl_component_close},             \
        .btl_init = farside_btl_component_init,                                          \
        .btl_progress = farside_btl_progress};                                           \
    mca_btl_base_component_t* const farside_btl_component = &mca_btl_##name##_component
#define EXPAND_AND_DEFINE_COMPONENT(name) DEFINE_COMPONENT(name)

EXPAND_AND_DEFINE_COMPONENT(FARSIDE_BTL_NAME);
