#pragma once

// Values as bytes, between ranks of one architecture and version. It takes plain data, strings,
// vectors, maps, and structs that list their members with FARSIDE_FIELDS.

#include <map>
#include <string>
#include <tuple>

#include "opal/bytes.hpp"
#include "opal/error.hpp"

#define FARSIDE_FIELDS(...)                                  \
    auto fields() noexcept { return std::tie(__VA_ARGS__); } \
    auto fields() const noexcept { return std::tie(__VA_ARGS__); }

namespace farside::codec {

template <class T>
void write(Bytes& bytes, const T& value) {
    if constexpr (requires { value.fields(); }) {
        std::apply([&](const auto&... field) { (write(bytes, field), ...); }, value.fields());
    } else if constexpr (requires { value.second; }) {
        write(bytes, value.first);
        write(bytes, value.second);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
        bytes.resize(bytes.size() + sizeof value);
        store(&bytes[bytes.size() - sizeof value], value);
    } else {
        write(bytes, value.size());
        for (const auto& item : value) write(bytes, item);
    }
}

template <class T>
void read(ByteView& bytes, T& value) {
    if constexpr (requires { value.fields(); }) {
        std::apply([&](auto&... field) { (read(bytes, field), ...); }, value.fields());
    } else if constexpr (std::is_trivially_copyable_v<T>) {
        if (bytes.size() < sizeof value)
            fail(Status::transport_failed, "a malformed message arrived (too short). ",
                 "Do all ranks run the same version of Farside?");
        if constexpr (std::is_same_v<T, bool>) {
            value = bytes.front() != std::byte{};
        } else {
            value = load<T>(bytes.data());
        }
        bytes = bytes.subspan(sizeof value);
    } else {
        std::size_t count = 0;
        for (read(bytes, count); count != 0; --count) {
            if constexpr (requires { typename T::mapped_type; }) {
                typename T::key_type key{};
                read(bytes, key);
                read(bytes, value[key]);
            } else {
                value.push_back({});
                read(bytes, value.back());
            }
        }
    }
}

template <class T>
Bytes encode(const T& value) {
    Bytes bytes;
    write(bytes, value);
    return bytes;
}

/// Throws if the bytes end too soon.
template <class T>
T decode(ByteView bytes) {
    T value{};
    read(bytes, value);
    return value;
}

}  // namespace farside::codec
