#include "mca/port/process_state.hpp"

#include <dirent.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

namespace farside::btl {

std::vector<AddressRange> private_anonymous_mappings() {
    std::vector<AddressRange> mappings;
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/proc/self/maps", "re"),
                                                     std::fclose);
    if (!file) return mappings;
    AddressRange range;
    std::array<char, 5> rights{};
    std::uintmax_t inode = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote it
    while (std::fscanf(file.get(), "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %ju%*[^\n]", &range.start,
                       &range.end, rights.data(), &inode) == 4) {
        if (inode == 0 && rights[1] == 'w' && rights[3] == 'p') mappings.push_back(range);
    }
    return mappings;
}

bool has_other_userfaultfd(int ours) {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
    if (!folder) return true;
    const std::string own_name = std::to_string(ours);
    std::array<char, 32> target{};
    while (const dirent* entry = readdir(folder.get())) {
        const ssize_t length =
            readlinkat(dirfd(folder.get()), entry->d_name, target.data(), target.size());
        if (length > 0 && entry->d_name != own_name &&
            std::string_view(target.data(), length) == "anon_inode:[userfaultfd]") {
            return true;
        }
    }
    return false;
}

}  // namespace farside::btl
