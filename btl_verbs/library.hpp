#pragma once

// libibverbs' handles and errors, in Farside's terms.

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "mca/btl.hpp"

namespace farside::btl::verbs {

struct Destroy {
    void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
    void operator()(ibv_context* adapter) const noexcept { ibv_close_device(adapter); }
    void operator()(ibv_pd* domain) const noexcept { ibv_dealloc_pd(domain); }
    void operator()(ibv_mr* region) const noexcept { ibv_dereg_mr(region); }
    void operator()(ibv_comp_channel* channel) const noexcept { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* queue) const noexcept { ibv_destroy_cq(queue); }
    void operator()(ibv_srq* queue) const noexcept { ibv_destroy_srq(queue); }
    void operator()(ibv_qp* pair) const noexcept { ibv_destroy_qp(pair); }
    void operator()(ibv_ah* route) const noexcept { ibv_destroy_ah(route); }
};

template <class T>
using Handle = std::unique_ptr<T, Destroy>;

/// Throws "cannot ACTION", with the cause and, if that may be the locked-memory limit, the cure.
[[noreturn]] void fail_to(std::string_view action, int error_number);

/// Owns what a call made; throws if it made nothing and set `errno`.
template <class T>
Handle<T> own(T* made, std::string_view action) {
    if (!made) fail_to(action, errno);
    return Handle<T>(made);
}

/// For the calls that return an `errno` value.
inline void check(int error_number, std::string_view action) {
    if (error_number != 0) fail_to(action, error_number);
}

Failure failure_of(ibv_wc_status status) noexcept;
Failure failure_of_call(int error_number) noexcept;

inline std::uint64_t address_of(const void* memory) noexcept {
    return reinterpret_cast<std::uintptr_t>(memory);
}

}  // namespace farside::btl::verbs
