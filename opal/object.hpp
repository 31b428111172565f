#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <type_traits>
#include <utility>

#include "opal/api.hpp"

namespace farside {

class Object;
struct Payload;

/// What OBJ_CLASS records of a class: enough for a free list to build items of a class that a
/// plugin defines, and for leak checks to name it.
struct FARSIDE_API ObjectClass {
    /// Builds an object in `where`. Null for a class with no constructor from a Payload.
    using Construct = Object* (*)(void* where, const Payload& payload);
    using Destroy = void (*)(Object& object);

    /// Enters the class in the process's list, for good: plugins are never unloaded.
    ObjectClass(const char* name, const ObjectClass* parent, std::size_t size,
                std::size_t alignment, Construct construct, Destroy destroy) noexcept;

    [[nodiscard]] bool derives_from(const ObjectClass& ancestor) const noexcept;

    const char* name;
    const ObjectClass* parent;
    std::size_t size;
    std::size_t alignment;
    Construct construct;
    Destroy destroy;
    std::atomic<std::int64_t> live{0};  ///< objects of this class and of its subclasses
    const ObjectClass* next = nullptr;  ///< in the process's list
};

/// "Name: count" for each class that has live objects; empty if there are none.
FARSIDE_API std::string live_objects();

/// The root of all OBJ_CLASS classes. An object starts with one reference, its creator's.
class FARSIDE_API Object {
public:
    Object() = default;
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    virtual ~Object() = default;

    static ObjectClass& object_class() noexcept;

    void retain() const noexcept { references_.fetch_add(1, std::memory_order_relaxed); }

    /// Deletes the object with its last reference. Only for objects from `make` or `new`.
    void release() const noexcept {
        if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
    }

private:
    mutable std::atomic<std::uint32_t> references_{1};
};

/// Owns one reference to an Object.
template <class T>
class Ref {
public:
    Ref() = default;
    explicit Ref(T& object) noexcept : object_(&object) { object.retain(); }
    Ref(const Ref& other) noexcept : object_(other.object_) {
        if (object_) object_->retain();
    }
    Ref(Ref&& other) noexcept : object_(other.detach()) {}
    template <std::derived_from<std::remove_const_t<T>> U>
    Ref(Ref<U> other) noexcept : object_(other.detach()) {}
    Ref& operator=(Ref other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Ref() {
        if (object_) object_->Object::release();
    }

    /// Takes over a reference that the caller owns.
    static Ref adopt(T* object) noexcept {
        Ref ref;
        ref.object_ = object;
        return ref;
    }
    /// Hands the reference to the caller.
    [[nodiscard]] T* detach() noexcept { return std::exchange(object_, nullptr); }

    [[nodiscard]] T* get() const noexcept { return object_; }
    T* operator->() const noexcept { return object_; }
    T& operator*() const noexcept { return *object_; }
    explicit operator bool() const noexcept { return object_ != nullptr; }

private:
    T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make(Arguments&&... arguments) {
    return Ref<T>::adopt(new T(std::forward<Arguments>(arguments)...));
}

namespace detail {

template <class T>
constexpr ObjectClass::Construct constructor_of() {
    if constexpr (std::is_constructible_v<T, const Payload&>) {
        return
            [](void* where, const Payload& payload) -> Object* { return new (where) T(payload); };
    } else {
        return nullptr;
    }
}

/// A member that counts the objects that hold it.
template <class T>
struct LiveCount {
    LiveCount() noexcept { T::object_class().live.fetch_add(1, std::memory_order_relaxed); }
    LiveCount(const LiveCount&) = delete;
    LiveCount& operator=(const LiveCount&) = delete;
    ~LiveCount() { T::object_class().live.fetch_sub(1, std::memory_order_relaxed); }
};

}  // namespace detail
}  // namespace farside

/// Opens the body of a class derived from Object: `class A : public B { OBJ_CLASS(A, B); ...`.
/// What follows it is private.
#define OBJ_CLASS(Type, Parent)                                          \
public:                                                                  \
    static ::farside::ObjectClass& object_class() noexcept {             \
        static ::farside::ObjectClass descriptor(                        \
            #Type, &Parent::object_class(), sizeof(Type), alignof(Type), \
            ::farside::detail::constructor_of<Type>(),                   \
            [](::farside::Object& object) { object.~Object(); });        \
        return descriptor;                                               \
    }                                                                    \
                                                                         \
private:                                                                 \
    [[no_unique_address]] ::farside::detail::LiveCount<Type> live_count_
