#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "mca/btl.hpp"

namespace farside::mca {

/// A list of components in Open MPI's syntax: "a,b" allows only those, "^a,b" all but those, and
/// an empty list all.
class FARSIDE_API ComponentList {
public:
    /// Throws if `^` stands anywhere but first.
    explicit ComponentList(std::string_view text);

    [[nodiscard]] bool allows(std::string_view name) const;
    /// Whether the user asked for it by name.
    [[nodiscard]] bool names(std::string_view name) const;

private:
    std::vector<std::string> names_;
    bool excludes_ = false;
};

/// A transport that windows may use, not yet loaded.
struct Candidate {
    std::string name;                       ///< as the user would write it: "verbs", "tcp"
    std::function<btl::Component&()> load;  ///< throws, with the reason, if it can't be had
    bool named = false;        ///< the user asked for it, so its absence is worth a word
    bool fabric_only = false;  ///< for btl::Query
};

struct TransportPolicy {
    std::string btl_list;  ///< as the user wrote it, for messages
    Candidate shared_memory;
    /// If not, `shared_memory` serves MPI_Win_allocate_shared alone.
    bool shared_memory_allowed = true;
    std::vector<Candidate> networks;  ///< best first
};

/// What `--mca btl LIST` allows for windows. `vader`, `sm` or `smcuda` allows btl_sm, and naming
/// `openib` allows btl_verbs. Loads none of Farside's own network BTLs. The list is the
/// same on every node; a network that the user didn't name may decline when loaded or asked for
/// devices, in favour of a later one that suits the node's fabric better.
FARSIDE_API TransportPolicy transport_policy(std::string_view btl_list);

}  // namespace farside::mca
