#pragma once

#include "opal/bytes.hpp"
#include "opal/object.hpp"

namespace farside::test {

/// Memory from the CUDA driver, which the first one loads. Its copies wait for no other stream, so
/// they never finish one that the engine should have waited for.
class DeviceBytes : NonMovable {
public:
    enum class Kind : std::uint8_t { device, managed };

    /// It starts out as `contents`, which must not be empty.
    DeviceBytes(Kind kind, ByteView contents);
    ~DeviceBytes();

    [[nodiscard]] std::byte* data() const noexcept { return data_; }
    void write(ByteView contents);
    [[nodiscard]] Bytes read() const;

private:
    std::byte* data_ = nullptr;
    std::size_t size_;
};

}  // namespace farside::test
