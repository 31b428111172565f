#include "mca/parameter_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "opal/text.hpp"

namespace farside::mca {
namespace {

constexpr std::string_view blanks = " \t\r\f\v";

std::string site_file_in(std::string_view folder) {
    if (folder.empty()) return {};
    const char* moved = std::getenv("OPAL_SYSCONFDIR");
    return concat(moved ? moved : folder, "/openmpi-mca-params.conf");
}

std::string file_list(const std::string& site_file) {
    for (const char* variable : {"OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files"}) {
        if (const char* files = std::getenv(variable)) return files;
    }
    const char* home = std::getenv("HOME");
    return home ? concat(home, "/.openmpi/mca-params.conf,", site_file) : site_file;
}

bool same_file(const std::string& one, const std::string& other) {
    struct stat first {};
    struct stat second {};
    return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

struct Contents {
    std::string text;
    int error = 0;
};

Contents contents_of(const std::string& path) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
    std::string text;
    std::array<char, 4096> block{};
    while (const std::size_t size = file ? std::fread(&block, 1, block.size(), file.get()) : 0) {
        text.append(block.data(), size);
    }
    const int error = !file || std::ferror(file.get()) ? errno : 0;
    constexpr std::string_view no_break_space = "\xC2\xA0";  // as pasted from a web page
    for (std::size_t at = 0; (at = text.find(no_break_space, at)) != std::string::npos;)
        text.replace(at, no_break_space.size(), "  ");
    return {text, error};
}

/// Removes the start of `text` up to the first of `stops`, and returns it.
std::string_view take_until(std::string_view& text, std::string_view stops) {
    const std::string_view taken = text.substr(0, text.find_first_of(stops));
    text.remove_prefix(taken.size());
    return taken;
}

/// Removes the next word, or quoted words, from `line`.
std::string_view take_word(std::string_view& line) {
    line = trim(line);
    if (!line.starts_with('"') && !line.starts_with('\'')) return take_until(line, blanks);
    const std::string_view quote = line.substr(0, 1);
    line.remove_prefix(1);
    const std::string_view word = take_until(line, quote);
    if (!line.empty()) line.remove_prefix(1);
    return word;
}

/// A line is "name = value", or any number of "--mca name value", or a comment. False for any
/// other.
bool parse_line(std::string_view line, FileSettings& settings) {
    line = trim(line);
    if (line.starts_with('#') || line.starts_with("//")) return true;
    if (!line.starts_with('-')) {
        const std::string_view name = trim(take_until(line, "="));
        if (line.empty()) return false;
        settings[lower_case(name)].value = bare_value(line.substr(1));
        return true;
    }
    bool understood = true;
    while (!line.empty()) {
        const std::string_view option = take_word(line);
        if (option.starts_with('#')) break;
        if (option == "--mca" || option == "-mca") {
            const std::string name = lower_case(take_word(line));
            settings[name].value = take_word(line);
        } else {
            understood = false;
        }
    }
    return understood;
}

struct Parsed {
    FileSettings settings;
    std::vector<std::string> bad_lines;
};

Parsed parse(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    Parsed parsed;
    while (!(text = trim(text)).empty()) {
        if (text.starts_with("/*")) {
            const std::size_t end = text.find("*/", 2);
            if (end == std::string_view::npos)
                parsed.bad_lines.emplace_back(take_until(text, "\r\n"));
            text.remove_prefix(end == std::string_view::npos ? text.size() : end + 2);
        } else if (const auto line = take_until(text, "\r\n"); !parse_line(line, parsed.settings)) {
            parsed.bad_lines.emplace_back(trim(line));
        }
    }
    return parsed;
}

/// Whether Farside may have a parameter of this name, or follow one of Open MPI's.
bool concerns_farside(std::string_view name) {
    constexpr std::array families{"farside_", "osc_farside_", "mpool_farside_", "btl_"};
    return name == "btl" || name == "osc_base_verbose" ||
           (name.find_first_of(blanks) == std::string_view::npos &&
            std::ranges::any_of(families, [&](auto family) { return name.starts_with(family); }));
}

}  // namespace

std::string_view bare_value(std::string_view value) {
    value = trim(value);
    if (value.starts_with('"') || value.starts_with('\'')) {
        const std::size_t end = value.find(value.front(), 1);
        const std::string_view rest =
            end == std::string_view::npos ? value : trim(value.substr(end + 1));
        if (rest.empty() || rest.starts_with('#')) return value.substr(1, end - 1);
    }
    return trim(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

FileSettings read_parameter_files(std::string_view site_folder) {
    const std::string site_file = site_file_in(site_folder);
    const std::string files = file_list(site_file);
    FileSettings settings;
    if (files == "none") return settings;
    for (const std::string_view name : split(files, ',')) {
        const std::string file(name);
        const bool site_wide = same_file(file, site_file);
        // Open MPI doesn't mind an unreadable file either, and speaks of bad lines itself.
        for (const auto& [parameter, setting] : parse(contents_of(file).text).settings) {
            settings.emplace(parameter, FileSetting{setting.value, file, site_wide});
        }
    }
    return settings;
}

FileSettings read_site_file(const std::string& path, std::vector<std::string>& complaints) {
    const auto [text, error] = contents_of(path);
    if (error == ENOENT) return {};
    if (error != 0 || text.find('\0') != std::string::npos) {
        complaints.push_back(concat("ignoring ", path, ": ",
                                    error != 0 ? std::generic_category().message(error)
                                               : "it is UTF-16, or not text. Save it as UTF-8",
                                    "."));
        return {};
    }
    const Parsed parsed = parse(text);
    for (const std::string& line : parsed.bad_lines)
        complaints.push_back(concat("ignoring \"", line, "\" in ", path,
                                    ": write NAME = VALUE, or # and a comment."));
    FileSettings settings;
    for (const auto& [name, setting] : parsed.settings) {
        if (concerns_farside(name)) {
            settings[name] = {setting.value, path, true};
        } else {
            complaints.push_back(concat("ignoring \"", name, "\" in ", path,
                                        ": it takes only the names that farside-info lists, "
                                        "with no OMPI_MCA_ or FARSIDE_MCA_ in front."));
        }
    }
    return settings;
}

}  // namespace farside::mca
