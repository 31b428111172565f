#include "test/btl_uct/mock_library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <string_view>

namespace farside::btl::uct::test {

MockLibrary library;

void MockLibrary::finish(ucs_status_t status) {
    uct_completion_t* completion = unfinished.at(0);
    unfinished.pop_front();
    uct_completion_update_status(completion, status);
    if (--completion->count == 0) completion->func(completion);
}

namespace {

/// UCX's own function of this name. The plugin has loaded the library.
#define REAL(name) \
    reinterpret_cast<decltype(&name)>(dlsym(dlopen("libuct.so.0", RTLD_NOW | RTLD_NOLOAD), #name))

std::map<uct_md_h, std::string> domain_names;
uct_iface_ops_t real_posts;

std::string real_name_of(uct_component_h component) {
    uct_component_attr_t attributes{};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
    REAL(uct_component_query)(component, &attributes);
    return attributes.name;
}

ucs_status_t leave_unfinished(const char* post, uct_completion_t* completion) {
    library.posts += post;
    library.unfinished.push_back(completion);
    return UCS_INPROGRESS;
}

void watch_posts(uct_iface_ops_t& posts) {
    real_posts = posts;
    posts.ep_put_short = [](auto... arguments) {
        library.posts += "write ";
        return real_posts.ep_put_short(arguments...);
    };
    posts.ep_fence = [](uct_ep_h, unsigned) { return library.posts += "fence ", UCS_OK; };
    posts.ep_get_bcopy = [](uct_ep_h peer, uct_unpack_callback_t unpack, void* to, std::size_t size,
                            std::uint64_t from, uct_rkey_t key, uct_completion_t* completion) {
        if (library.refusals > 0) return --library.refusals, UCS_ERR_NO_RESOURCE;
        real_posts.ep_get_bcopy(peer, unpack, to, size, from, key, completion);
        return leave_unfinished("read ", completion);
    };
    posts.ep_atomic64_fetch = [](uct_ep_h, auto /*opcode*/, std::uint64_t, std::uint64_t*,
                                 std::uint64_t, uct_rkey_t, uct_completion_t* completion) {
        return leave_unfinished("add ", completion);
    };
}

}  // namespace
}  // namespace farside::btl::uct::test

using namespace farside::btl::uct::test;

// The program exports these, so the plugin gets them in place of UCX's.
#pragma GCC visibility push(default)

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* attributes) {
    const bool is_ours = real_name_of(component) == "posix";
    (void)std::snprintf(attributes->name, sizeof attributes->name, "%s", is_ours ? "ib" : "");
    attributes->md_resource_count = is_ours ? library.adapters.size() : 0;
    if (!(attributes->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)) return UCS_OK;
    uct_md_resource_desc_t* domain = attributes->md_resources;
    for (const auto& [name, transports] : library.adapters)
        (void)std::snprintf(domain++->md_name, UCT_MD_NAME_MAX, "%s", name.c_str());
    return UCS_OK;
}

ucs_status_t uct_md_open(uct_component_h component, const char* name, const uct_md_config_t* config,
                         uct_md_h* domain) {
    const ucs_status_t status = REAL(uct_md_open)(component, "posix", config, domain);
    domain_names[*domain] = name;
    return status;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h domain, uct_tl_resource_desc_t** list,
                                       unsigned* count) {
    const std::string& adapter = domain_names.at(domain);
    const std::vector<std::string>& transports = library.adapters.at(adapter);
    *count = transports.size();
    uct_tl_resource_desc_t* entry = *list = new uct_tl_resource_desc_t[*count]{};
    for (const std::string& transport : transports) {
        (void)std::snprintf(entry->tl_name, UCT_TL_NAME_MAX, "%s", transport.c_str());
        (void)std::snprintf(entry++->dev_name, UCT_DEVICE_NAME_MAX, "%s:1", adapter.c_str());
    }
    return UCS_OK;
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t* list) { delete[] list; }

ucs_status_t uct_md_iface_config_read(uct_md_h domain, const char* /*transport*/,
                                      const char* prefix, const char* file,
                                      uct_iface_config_t** config) {
    return REAL(uct_md_iface_config_read)(domain, "posix", prefix, file, config);
}

ucs_status_t uct_config_modify(void* /*config*/, const char* name, const char* value) {
    library.settings += std::string(name) + "=" + value + " ";
    return UCS_OK;
}

ucs_status_t uct_iface_open(uct_md_h domain, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* interface) {
    library.opened += std::string(params->mode.device.tl_name) + " ";
    uct_iface_params_t posix = *params;
    posix.mode.device.tl_name = "posix";
    posix.mode.device.dev_name = "memory";
    const ucs_status_t status = REAL(uct_iface_open)(domain, worker, &posix, config, interface);
    if (status == UCS_OK) watch_posts((*interface)->ops);
    return status;
}

ucs_status_t uct_iface_query(uct_iface_h interface, uct_iface_attr_t* attributes) {
    const ucs_status_t status = REAL(uct_iface_query)(interface, attributes);
    attributes->cap.flags &= ~UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    if (library.dc_reports_failures) attributes->cap.flags |= UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    return status;
}

#pragma GCC visibility pop
