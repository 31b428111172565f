#include "mca/lines/python.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <optional>

#include "mca/lines/hash.hpp"
#include "opal/bytes.hpp"
#include "opal/words.hpp"

namespace farside::lines::python {
namespace {

using Address = const std::byte*;

/// Offsets in CPython's structures, with 64-bit pointers. Its functions for these need its lock.
struct Layout {
    unsigned long minor_version;
    std::size_t frame_in_thread;
    std::optional<std::size_t> frame_in_cframe;  ///< if the thread has that, and not the frame
    std::size_t code_in_frame;
    std::size_t caller_in_frame;
};
constexpr std::array layouts{Layout{11, 56, 8, 32, 48}, Layout{12, 56, 0, 0, 8},
                             Layout{13, 72, {}, 0, 8}, Layout{14, 72, {}, 0, 8}};
constexpr std::size_t instruction_in_frame = 56;
constexpr std::size_t type_in_object = 8;
constexpr std::size_t size_in_type = 32;
constexpr std::size_t file_in_code = 112;
constexpr std::uintptr_t tag_bits = 7;
constexpr int most_python_frames = 32;

template <class Type>
bool find_symbol(Type*& symbol, const char* name) noexcept {
    return (symbol = reinterpret_cast<Type*>(dlsym(RTLD_DEFAULT, name))) != nullptr;
}

/// None of these functions allocates, or counts a reference.
struct Interpreter {
    const Layout* layout = nullptr;  ///< null if the frames can't be read
    int (*is_initialized)() = nullptr;
    Address (*thread_state)() = nullptr;
    int (*line_at)(Address code, int offset) = nullptr;
    std::ptrdiff_t (*length_of)(Address text) = nullptr;
    std::uint32_t (*character_at)(Address text, std::ptrdiff_t index) = nullptr;
    Address code_type = nullptr;
    Address text_type = nullptr;

    Interpreter() noexcept {
        const unsigned long* version = nullptr;
        // A free-threaded build lays its objects out otherwise.
        Address free_threaded = nullptr;
        if (sizeof(Address) == 8 && find_symbol(version, "Py_Version") &&
            !find_symbol(free_threaded, "_Py_DecRefShared") &&
            find_symbol(is_initialized, "Py_IsInitialized") &&
            find_symbol(thread_state, "PyGILState_GetThisThreadState") &&
            find_symbol(line_at, "PyCode_Addr2Line") &&
            find_symbol(length_of, "PyUnicode_GetLength") &&
            find_symbol(character_at, "PyUnicode_ReadChar") &&
            find_symbol(code_type, "PyCode_Type") && find_symbol(text_type, "PyUnicode_Type")) {
            for (const Layout& each : layouts) {
                if (*version >> 16U == 0x300 + each.minor_version) layout = &each;
            }
        }
        dlerror();  // or the program would find our failure there
    }
};

const Interpreter& interpreter() noexcept {
    static const Interpreter instance;
    return instance;
}

Address field(Address object, std::size_t offset) noexcept {
    return object ? load<Address>(object + offset) : nullptr;
}

/// Calls `visit(code, instruction)` from the innermost frame outwards, while it returns true.
void for_each_frame(auto visit) {
    const Interpreter& python = interpreter();
    if (!python.layout || python.is_initialized() == 0) return;
    Address frame = field(python.thread_state(), python.layout->frame_in_thread);
    if (const auto offset = python.layout->frame_in_cframe) frame = field(frame, *offset);
    for (int depth = 0; frame && depth < most_python_frames;
         ++depth, frame = field(frame, python.layout->caller_in_frame)) {
        const auto code = reinterpret_cast<Address>(
            load<std::uintptr_t>(frame + python.layout->code_in_frame) & ~tag_bits);
        if (field(code, type_in_object) == python.code_type &&
            !visit(code, field(frame, instruction_in_frame)))
            return;
    }
}

void append_utf8(std::string& text, std::uint32_t character) {
    constexpr std::array<std::uint32_t, 4> leads{0, 0xC0, 0xE0, 0xF0};
    unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    text += static_cast<char>(leads.at(more) | character >> (6 * more));
    while (more-- > 0) text += static_cast<char>(0x80U | (character >> (6 * more) & 0x3FU));
}

std::string file_of(Address code) {
    const Interpreter& python = interpreter();
    const Address name = field(code, file_in_code);
    std::string path;
    if (field(name, type_in_object) != python.text_type) return path;
    for (std::ptrdiff_t index = 0, end = python.length_of(name); index < end; ++index)
        append_utf8(path, python.character_at(name, index));
    return path;
}

bool is_installed(std::string_view path) {
    return std::ranges::any_of(
        std::array{"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"},
        [&](const char* part) { return path.find(part) != std::string_view::npos; });
}

}  // namespace

bool is_present() noexcept { return interpreter().layout != nullptr; }

std::uint64_t hash_of_frames() noexcept {
    std::uint64_t hash = 0;
    for_each_frame([&](Address code, Address instruction) {
        // Code that has been freed may leave its address to another file's.
        for (const Address part : {field(code, file_in_code), instruction})
            hash = mix(hash, reinterpret_cast<std::uintptr_t>(part));
        return true;
    });
    return hash;
}

std::vector<std::string> lines_to_program() {
    std::vector<std::string> lines;
    for_each_frame([&](Address code, Address instruction) {
        const std::string path = file_of(code);
        if (path.empty() || path == "<shim>" || path.starts_with("<frozen ")) return true;
        // The instructions follow the code object's fixed part.
        const Address first = code + load<std::ptrdiff_t>(interpreter().code_type + size_in_type);
        const int line = interpreter().line_at(code, static_cast<int>(instruction - first));
        lines.push_back(concat(base_name(path), ":", line));
        return is_installed(path);
    });
    return lines;
}

}  // namespace farside::lines::python
