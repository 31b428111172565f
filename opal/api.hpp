#pragma once

/// Marks what libfarside exports. Everything is built with hidden visibility, because Open MPI
/// loads all of its components into one symbol namespace.
#define FARSIDE_API __attribute__((visibility("default")))

namespace farside {

/// The base of a class whose objects are never copied or moved.
struct FARSIDE_API NonMovable {
    NonMovable() = default;
    NonMovable(const NonMovable&) = delete;
    NonMovable& operator=(const NonMovable&) = delete;
};

}  // namespace farside
