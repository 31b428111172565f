#include "insight/profile/heat_map.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "opal/text.hpp"

namespace farside::insight {
namespace {

constexpr std::array shades{"#dbe9f6", "#b3d3ea", "#7fb7dc", "#4f97ca",
                            "#2a73b2", "#124f93", "#08306b"};
constexpr int side = 512;
constexpr int margin = 56;

std::string size_in_words(std::uint64_t bytes) {
    constexpr std::array units{" B", " kB", " MB", " GB", " TB", " PB"};
    std::size_t unit = 0;
    for (; bytes >= 10'000; bytes /= 1000) ++unit;
    return concat(bytes, units.at(unit));
}

std::string label(int x, int y, std::string_view anchor, std::string_view text) {
    return concat("<text x=", x, " y=", y, " text-anchor=", anchor, ">", text, "</text>\n");
}

std::string square(int x, int y, int size, std::string_view fill, std::string_view tip) {
    return concat("<rect x=", x, " y=", y, " width=", size, " height=", size, " fill=\"", fill,
                  "\"><title>", tip, "</title></rect>\n");
}

}  // namespace

void HeatMap::add(int origin, int target, std::uint64_t bytes) {
    if (bytes == 0 || target >= ranks_) return;
    bytes_.resize(static_cast<std::size_t>(cells_) * cells_);
    bytes_[origin / ranks_per_cell_ * cells_ + target / ranks_per_cell_] += bytes;
}

std::string HeatMap::ranks_in(int cell) const {
    const int first = cell * ranks_per_cell_;
    const int last = std::min(first + ranks_per_cell_, ranks_) - 1;
    return first == last ? concat("rank ", first) : concat("ranks ", first, "-", last);
}

std::string HeatMap::as_html() const {
    if (bytes_.empty()) return {};
    const std::uint64_t most = std::ranges::max(bytes_);
    const std::uint64_t least = std::ranges::min(
        bytes_, {}, [&](std::uint64_t bytes) { return bytes != 0 ? bytes : most + 1; });
    // The scale is logarithmic, from the least to the most.
    const auto shade_of = [&](std::uint64_t bytes) {
        if (bytes == most) return shades.back();
        const double share =
            (std::log(bytes) - std::log(least)) / (std::log(most) - std::log(least) + 1e-9);
        return shades.at(std::lround(share * static_cast<double>(shades.size() - 1)));
    };
    const int size = std::min(side / cells_, side / 8);
    const int end = margin + size * cells_;

    std::string svg = square(margin, margin, size * cells_, "#f6f6f4", "no bytes");
    for (int index = 0; index < cells_ * cells_; ++index) {
        if (bytes_[index] == 0) continue;
        const auto [origin, target] = std::pair(index / cells_, index % cells_);
        svg += square(margin + target * size, margin + origin * size, size, shade_of(bytes_[index]),
                      concat("from ", ranks_in(origin), " to ", ranks_in(target), ": ",
                             size_in_words(bytes_[index])));
    }
    for (int cell = 0; cell < cells_; cell += (cells_ + 7) / 8) {
        const int middle = margin + cell * size + size / 2;
        svg += label(middle, margin - 8, "middle", concat(cell * ranks_per_cell_)) +
               label(margin - 8, middle + 4, "end", concat(cell * ranks_per_cell_));
    }
    svg +=
        label((margin + end) / 2, 20, "middle", "target") + label(0, margin - 8, "start", "origin");

    constexpr int key = 20;
    const int steps = least == most ? 1 : static_cast<int>(shades.size());
    for (int step = 0; step < steps; ++step)
        svg += square(end + 24, margin + step * key, key, shades[shades.size() - 1 - step], "");
    svg += label(end + 52, margin + 15, "start", size_in_words(most));
    if (least != most)
        svg += label(end + 52, margin + steps * key - 5, "start", size_in_words(least));

    return concat(
        "<h2>bytes from rank to rank</h2>\n<p>Gets count from their origin too. The scale is "
        "logarithmic",
        ranks_per_cell_ == 1 ? ""
                             : concat(", and a cell is ", ranks_per_cell_, " ranks by as many"),
        ".</p>\n<div><svg width=", end + 130, " height=", std::max(end, margin + steps * key) + 8,
        " shape-rendering=crispEdges role=img>\n", svg, "</svg></div>\n");
}

}  // namespace farside::insight
