#pragma once

#include <string>

#include "mca/parameter.hpp"

namespace farside::btl::test {

/// Sets an MCA parameter for as long as it lives.
class Setting {
public:
    Setting(std::string_view name, std::string_view value) : name_(name) {
        mca::set_parameter(name, value);
    }
    Setting(const Setting&) = delete;
    Setting& operator=(const Setting&) = delete;
    ~Setting() { mca::set_parameter(name_, std::nullopt); }

private:
    std::string name_;
};

}  // namespace farside::btl::test
