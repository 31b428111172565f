// The attributes and the behaviour are those of libfabric 2.6's cxi, efa, opx, psm2 and verbs
// providers, and of earlier versions where they differ.

#include "test/btl_ofi/mock_library.hpp"

#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/eventfd.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

namespace farside::btl::ofi::test {

MockLibrary library;

void MockLibrary::finish(std::size_t count, int error) {
    for (; count > 0; --count, unfinished.pop_front())
        finished.emplace_back(unfinished.at(0), error);
}

namespace {

constexpr int by_address = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

/// Null if the provider can't meet the hints.
fi_info* describe(std::string_view provider, const std::string& domain, const fi_info& hints) {
    const int offered = hints.domain_attr->mr_mode;
    int modes = 0;
    if (provider == "cxi") modes = FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT;
    if (provider == "efa") modes = by_address | (offered & FI_MR_LOCAL);
    if (provider == "efa-direct" || provider == "verbs") modes = by_address | FI_MR_LOCAL;
    const bool lacks_features =
        provider == "efa-direct" && (hints.caps & (FI_MULTI_RECV | FI_ATOMIC)) != 0;
    if ((modes & ~offered) != 0 || lacks_features) return nullptr;

    fi_info* info = fi_allocinfo();
    const std::string name(provider);
    info->caps = hints.caps | FI_MULTI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
    info->fabric_attr->name = strdup(name.c_str());
    info->fabric_attr->prov_name = strdup(name == "verbs"        ? "verbs;ofi_rxm"
                                          : name == "efa-direct" ? "efa"
                                                                 : name.c_str());
    info->fabric_attr->api_version = library.version_asked;
    info->domain_attr->name = strdup(domain.c_str());
    info->domain_attr->mr_mode = modes;
    info->domain_attr->mr_key_size = modes & FI_MR_VIRT_ADDR ? 4 : 8;
    info->ep_attr->max_msg_size = provider == "efa" ? UINT64_MAX : UINT32_MAX;
    info->tx_attr->inject_size = provider == "cxi" ? 192 : 64;
    info->tx_attr->size = 16384;
    if (provider == "verbs") {
        const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        info->src_addr = std::memcpy(std::malloc(sizeof loopback), &loopback, sizeof loopback);
        info->src_addrlen = sizeof loopback;
    }
    return info;
}

/// What the latest fi_domain() was given.
struct {
    std::string provider;
    std::uint64_t caps;
    std::uint32_t api_version;
} opened;

ssize_t record(const char* post, void* context, void* descriptor, std::uint64_t flags) {
    if (library.refusals > 0) return --library.refusals, -FI_EAGAIN;
    library.posts += post;
    if (flags & FI_MORE) library.posts += "+more";
    if (opened.provider == "cxi") {
        if (!descriptor) library.posts += "!";
        if (std::string_view(post) != "read" && !(flags & FI_DELIVERY_COMPLETE))
            library.posts += "(unflushed)";
    }
    library.posts += " ";
    library.unfinished.push_back(context);
    return 0;
}

struct CxiExtension {
    void* counters = nullptr;
    void* topology = nullptr;
    int (*enable_hybrid_mr_desc)(fid*, bool) = [](fid*, bool enable) {
        if (enable) library.settings.insert("descriptors");
        return 0;
    };
} cxi_extension;

int control(fid* /*object*/, int command, void* argument) {
    static const int never_readable = eventfd(0, EFD_CLOEXEC);
    if (command == FI_GETWAIT) *static_cast<int*>(argument) = never_readable;
    if (command == 7 - (0xccc << 16) && !*static_cast<bool*>(argument))
        library.settings.insert("no key cache");
    return 0;
}

/// One table of functions, all null but for those that `fill` sets.
template <class Table>
Table* table(void (*fill)(Table&)) {
    static Table functions{};
    functions.size = sizeof functions;
    fill(functions);
    return &functions;
}

/// The library's one object of a kind.
template <class Object>
Object& object() {
    static Object only{};
    only.fid.ops = table<fi_ops>([](fi_ops& can) {
        can.close = [](fid*) { return 0; };
        can.bind = [](fid* bound, fid*, std::uint64_t) {
            library.bound_regions += bound == &object<fid_mr>().fid ? 1 : 0;
            return 0;
        };
        can.control = control;
        can.ops_open = [](fid*, const char* name, std::uint64_t, void** out, void*) {
            *out = &cxi_extension;
            return std::string_view(name) == "dom_ops_v3" ? 0 : -FI_EINVAL;
        };
    });
    return only;
}

int get_option(fid* /*endpoint*/, int /*level*/, int name, void* value, std::size_t* /*size*/) {
    if (library.version < FI_VERSION(1, 18)) return -FI_ENOPROTOOPT;
    const bool uses_rdma = !library.efa_is_early || opened.api_version >= FI_VERSION(1, 18);
    const int option = name + (0xefa << 16);  // read, write and atomics are 1 to 3
    *static_cast<bool*>(value) =
        !(uses_rdma && ((option == 1 && library.efa_reads) || (option == 2 && library.efa_writes)));
    return 0;
}

int open_endpoint(fid_domain* /*domain*/, fi_info* /*info*/, fid_ep** out, void* /*context*/) {
    if (!library.has_free_context) return -FI_EBUSY;
    fid_ep& endpoint = *(*out = &object<fid_ep>());
    endpoint.ops = table<fi_ops_ep>([](fi_ops_ep& can) {
        can.getopt = get_option;
        can.setopt = [](auto...) { return 0; };
    });
    endpoint.cm = table<fi_ops_cm>([](fi_ops_cm& can) {
        can.getname = [](fid*, void*, std::size_t* size) { return *size = 4, 0; };
    });
    endpoint.msg = table<fi_ops_msg>([](fi_ops_msg& can) {
        can.recvmsg = [](auto...) { return ssize_t{0}; };
        can.sendmsg = [](fid_ep*, const fi_msg* post, std::uint64_t) {
            return record("send", post->context, *post->desc, FI_DELIVERY_COMPLETE);
        };
    });
    endpoint.rma = table<fi_ops_rma>([](fi_ops_rma& can) {
        can.writemsg = [](fid_ep*, const fi_msg_rma* post, std::uint64_t flags) {
            return record("write", post->context, *post->desc, flags);
        };
        can.readmsg = [](fid_ep*, const fi_msg_rma* post, std::uint64_t flags) {
            return record("read", post->context, *post->desc, flags);
        };
    });
    endpoint.atomic = table<fi_ops_atomic>([](fi_ops_atomic& can) {
        can.readwritemsg = [](fid_ep*, const fi_msg_atomic* post, fi_ioc*, void** descriptor,
                              std::size_t, std::uint64_t flags) {
            return record("add", post->context, *descriptor, flags);
        };
    });
    return 0;
}

int open_queue(fid_domain* /*domain*/, fi_cq_attr* attributes, fid_cq** out, void* /*context*/) {
    if (attributes->wait_obj != FI_WAIT_NONE) {
        const bool efa_refuses =
            library.version < FI_VERSION(2, 5) || (opened.caps & FI_LOCAL_COMM) != 0;
        if (opened.provider == "efa" && efa_refuses) return -FI_ENOSYS;
        library.settings.insert("wait descriptor");
    }
    *out = &object<fid_cq>();
    (*out)->ops = table<fi_ops_cq>([](fi_ops_cq& can) {
        can.read = [](fid_cq*, void* entries, std::size_t) -> ssize_t {
            if (library.finished.empty()) return -FI_EAGAIN;
            if (library.finished.front().second != 0) return -FI_EAVAIL;
            static_cast<fi_cq_data_entry*>(entries)->op_context = library.finished.front().first;
            return library.finished.pop_front(), 1;
        };
        can.readerr = [](fid_cq*, fi_cq_err_entry* entry, std::uint64_t) -> ssize_t {
            entry->op_context = library.finished.front().first;
            entry->err = library.finished.front().second;
            return library.finished.pop_front(), 1;
        };
    });
    return 0;
}

int open_domain(fid_fabric* /*fabric*/, fi_info* info, fid_domain** out, void* /*context*/) {
    opened = {info->fabric_attr->name, info->caps, info->fabric_attr->api_version};
    if (opened.provider == "efa-direct") return -FI_EINVAL;  // so that choosing it fails the test
    fid_domain& domain = *(*out = &object<fid_domain>());
    domain.ops = table<fi_ops_domain>([](fi_ops_domain& can) {
        can.cq_open = open_queue;
        can.endpoint = open_endpoint;
        can.query_atomic = [](auto...) { return 0; };
        can.av_open = [](fid_domain*, fi_av_attr*, fid_av** addresses, void*) {
            *addresses = &object<fid_av>();
            (*addresses)->ops =
                table<fi_ops_av>([](fi_ops_av& av) { av.insert = [](auto...) { return 1; }; });
            return 0;
        };
    });
    domain.mr = table<fi_ops_mr>([](fi_ops_mr& can) {
        can.reg = [](fid*, const void*, std::size_t, std::uint64_t, std::uint64_t, std::uint64_t,
                     std::uint64_t, fid_mr** region, void*) {
            *region = &object<fid_mr>();
            (*region)->mem_desc = *region;
            return 0;
        };
    });
    return 0;
}

}  // namespace
}  // namespace farside::btl::ofi::test

using namespace farside::btl::ofi::test;

// The program exports these, so the plugin gets them in place of libfabric's.
#pragma GCC visibility push(default)

std::uint32_t fi_version() { return library.version; }

int fi_getinfo(std::uint32_t version, const char* /*node*/, const char* /*service*/,
               std::uint64_t /*flags*/, const fi_info* hints, fi_info** info) {
    if (version > library.version) return -FI_ENOSYS;
    library.version_asked = version;
    const std::string_view wanted = hints->fabric_attr->prov_name;
    fi_info** end = info;
    *end = nullptr;
    for (const std::string& entry : library.domains) {
        const std::string provider = entry.substr(0, entry.find('/'));
        if (provider != wanted.substr(0, wanted.find(';'))) continue;
        for (const std::string& fabric : {provider == "efa" ? "efa-direct" : provider, provider}) {
            *end = describe(fabric, entry.substr(provider.size() + 1), *hints);
            if (*end) end = &(*end)->next;
        }
    }
    return *info ? 0 : -FI_ENODATA;
}

int fi_fabric(fi_fabric_attr* /*attr*/, fid_fabric** fabric, void* /*context*/) {
    *fabric = &object<fid_fabric>();
    (*fabric)->ops = table<fi_ops_fabric>([](fi_ops_fabric& can) {
        can.domain = open_domain;
        can.trywait = [](auto...) { return 0; };
    });
    return 0;
}

#pragma GCC visibility pop
