// Reads the program's debug information with elfutils.

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "mca/lines/lines.hpp"
#include "opal/words.hpp"

namespace farside::lines {
namespace {

/// Separate debug files are sought by build ID only: the standard search would ask servers too.
constexpr Dwfl_Callbacks callbacks{dwfl_linux_proc_find_elf, dwfl_build_id_find_debuginfo, nullptr,
                                   nullptr};

std::string demangled(const char* symbol) {
    if (!std::string_view(symbol).starts_with("_Z")) return symbol;
    const std::unique_ptr<char, decltype(&std::free)> name(
        abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : symbol;
}

/// Goes through the units one by one, because Clang writes no table of their addresses.
std::string line_of(Dwfl_Module* module, Dwarf_Addr address) {
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        if (dwarf_haspc(unit, address - bias) != 1) continue;
        Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias);
        const char* file = dwarf_linesrc(line, nullptr, nullptr);
        if (int number = 0; file && dwarf_lineno(line, &number) == 0 && number != 0)
            return concat(base_name(file), ":", number);
    }
    return {};
}

class Reader final : public Component {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }

    std::string describe(CallSite site) override {
        const Dwarf_Addr in_call = static_cast<Dwarf_Addr>(site) - 1;
        Dwfl_Module* module = session_ ? module_at(in_call) : nullptr;
        if (!module) return {};
        if (std::string line = line_of(module, in_call); !line.empty()) return line;
        GElf_Off offset = 0;
        GElf_Sym symbol{};
        const char* function =
            dwfl_module_addrinfo(module, in_call, &offset, &symbol, nullptr, nullptr, nullptr);
        if (!function || symbol.st_size == 0) return {};
        const char* file =
            dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
        return concat(demangled(function), "+", hexadecimal(offset + 1), " in ", base_name(file));
    }

private:
    /// Looks at the process's mappings each time, since it may have loaded more.
    Dwfl_Module* module_at(Dwarf_Addr address) {
        dwfl_report_begin(session_);
        dwfl_linux_proc_report(session_, getpid());
        dwfl_report_end(session_, nullptr, nullptr);
        return dwfl_addrmodule(session_, address);
    }

    Dwfl* session_ = dwfl_begin(&callbacks);
};

}  // namespace
}  // namespace farside::lines

FARSIDE_COMPONENT(lines, dwarf, farside::lines::Reader)
