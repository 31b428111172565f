#include "opal/object.hpp"

#include "opal/text.hpp"

namespace farside {
namespace {

std::atomic<const ObjectClass*> newest_class{nullptr};

}  // namespace

ObjectClass::ObjectClass(const char* name, const ObjectClass* parent, std::size_t size,
                         std::size_t alignment, Construct construct, Destroy destroy) noexcept
    : name(name),
      parent(parent),
      size(size),
      alignment(alignment),
      construct(construct),
      destroy(destroy) {
    while (!newest_class.compare_exchange_weak(next, this)) {
    }
}

bool ObjectClass::derives_from(const ObjectClass& ancestor) const noexcept {
    for (const ObjectClass* step = this; step; step = step->parent) {
        if (step == &ancestor) return true;
    }
    return false;
}

std::string live_objects() {
    std::string report;
    for (const ObjectClass* each = newest_class.load(); each; each = each->next) {
        const std::int64_t count = each->live.load(std::memory_order_relaxed);
        if (count != 0) report += concat(report.empty() ? "" : ", ", each->name, ": ", count);
    }
    return report;
}

ObjectClass& Object::object_class() noexcept {
    static ObjectClass descriptor("Object", nullptr, sizeof(Object), alignof(Object), nullptr,
                                  [](Object& object) { object.~Object(); });
    return descriptor;
}

}  // namespace farside
