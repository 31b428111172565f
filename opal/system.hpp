#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "opal/api.hpp"

namespace farside {

/// 64 bits from the kernel's generator, fit for keys.
FARSIDE_API std::uint64_t random_word();

/// The value of an environment variable, unless it is missing or empty.
FARSIDE_API std::optional<std::string> environment(const char* name);

/// Sets an environment variable within its scope, for a library that takes settings no other way.
/// Callers take turns.
class FARSIDE_API TemporaryVariable : NonMovable {
public:
    TemporaryVariable(const char* name, const char* value);
    ~TemporaryVariable();

private:
    const char* name_;
    std::optional<std::string> earlier_;
};

/// Owns a file descriptor, which is never 0, 1 or 2: a program that has closed one of those may
/// still print to it.
class FARSIDE_API Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int number) noexcept;
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    [[nodiscard]] int get() const noexcept { return number_; }
    explicit operator bool() const noexcept { return number_ >= 0; }

private:
    int number_ = -1;
};

/// Blocks asynchronous signals in its scope, for a new thread to inherit, which then takes none of
/// the application's. Faults stay open: the application may handle them, and blocked they kill.
class FARSIDE_API SignalBlock : NonMovable {
public:
    SignalBlock() noexcept;
    ~SignalBlock();

private:
    sigset_t earlier_{};
};

/// Gives the application back, at the end of the scope, every signal handler and the alternate
/// stack that it had at the start. Network libraries seize them when loaded or first used.
/// It is a SignalBlock too, for the threads that a library starts, and it keeps the descriptors
/// that the library opens off 0, 1 and 2.
class FARSIDE_API SignalGuard : NonMovable {
public:
    SignalGuard();
    ~SignalGuard();

private:
    struct Saved;
    std::unique_ptr<Saved> saved_;
};

}  // namespace farside
