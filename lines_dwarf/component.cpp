// Reads the program's debug information with elfutils.

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "mca/lines/lines.hpp"
#include "opal/words.hpp"

namespace farside::lines {
namespace {

/// libdw keeps its files open, and neither a child nor the program's printf may meet them.
template <auto Find, class... Arguments>
int find_privately(Arguments... arguments) {
    const int found = Find(arguments...);
    if (found < 0) return found;
    const int copy = fcntl(found, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(found);
    return copy;
}

/// Separate debug files are sought by build ID only: the standard search would ask servers too.
constexpr Dwfl_Callbacks callbacks{find_privately<dwfl_linux_proc_find_elf>,
                                   find_privately<dwfl_build_id_find_debuginfo>, nullptr, nullptr};

std::string demangled(const char* symbol) {
    if (!std::string_view(symbol).starts_with("_Z")) return symbol;
    const std::unique_ptr<char, decltype(&std::free)> name(
        abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : symbol;
}

using Scopes = std::unique_ptr<Dwarf_Die, decltype(&std::free)>;

/// Adds the lines that the code was inlined at, as far as one that is in no header.
void add_inlining_lines(Dwarf_Die* unit, Dwarf_Addr address, std::vector<std::string>& lines) {
    Dwarf_Files* files = nullptr;
    Dwarf_Die* found = nullptr;
    if (dwarf_getsrcfiles(unit, &files, nullptr) != 0 ||
        dwarf_getscopes(unit, address, &found) <= 0)
        return;
    // Those lead to the inlined function's definition, and these to its callers.
    const Scopes lexical(std::exchange(found, nullptr), std::free);
    const int count = dwarf_getscopes_die(lexical.get(), &found);
    const Scopes scopes(count > 0 ? found : nullptr, std::free);
    for (int index = 0; index < count && is_in_header(lines.back()); ++index) {
        const auto number = [&](unsigned name, Dwarf_Word& value) {
            Dwarf_Attribute attribute;
            return dwarf_formudata(dwarf_attr(scopes.get() + index, name, &attribute), &value) == 0;
        };
        Dwarf_Word file = 0;
        Dwarf_Word line = 0;
        if (!number(DW_AT_call_file, file) || !number(DW_AT_call_line, line)) continue;
        if (const char* path = dwarf_filesrc(files, file, nullptr, nullptr))
            lines.push_back(concat(base_name(path), ":", line));
    }
}

/// Goes through the units one by one, because Clang writes no table of their addresses.
std::vector<std::string> lines_of(Dwfl_Module* module, Dwarf_Addr address) {
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        if (dwarf_haspc(unit, address - bias) != 1) continue;
        Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias);
        const char* file = dwarf_linesrc(line, nullptr, nullptr);
        int number = 0;
        if (!file || dwarf_lineno(line, &number) != 0 || number == 0) continue;
        std::vector lines{concat(base_name(file), ":", number)};
        if (is_in_header(lines.back())) add_inlining_lines(unit, address - bias, lines);
        return lines;
    }
    return {};
}

class Reader final : public Component {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }

    Frame describe(CallSite site) override {
        const Dwarf_Addr in_call = static_cast<Dwarf_Addr>(site) - 1;
        Dwfl_Module* module = session_ ? module_at(in_call) : nullptr;
        if (!module) return {};
        GElf_Off offset = 0;
        GElf_Sym symbol{};
        const char* function =
            dwfl_module_addrinfo(module, in_call, &offset, &symbol, nullptr, nullptr, nullptr);
        return {lines_of(module, in_call),
                function && symbol.st_size != 0 ? demangled(function) : "", offset + 1};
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
