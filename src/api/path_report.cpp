#include "api/path_report.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/message.h"

namespace einsmith::api {
namespace {

// A column that listed them all at every step would grow with the square of the operands.
constexpr std::size_t kMostRemainingListed = 8;

std::size_t width_of(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void append_right(std::string& text, std::string_view part, std::size_t width) {
  text.append(width - std::min(width, width_of(part)), ' ').append(part);
}

std::string format(double value, std::chars_format style) {
  std::array<char, 320> digits;
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, style, 3).ptr};
}

class Report {
 public:
  explicit Report(const Network& network)
      : network_(network),
        users_(network.labels.size()),
        seen_in_(network.labels.size(), -1),
        is_spaced_(std::ranges::any_of(
            network.labels, [](const Network::Label& label) { return width_of(label.name) > 1; })),
        output_(spell(network.output)) {
    terms_.reserve(2 * network.inputs.size());
    for (std::vector<int> labels : network.inputs) {
      std::erase(labels, Network::kBroadcast);
      for (const int label : labels) sums_ = sums_ || users_[label] > 0;
      for (const int label : labels) ++users_[label];
      add_term(std::move(labels));
    }
    for (const int label : network.output) ++users_[label];
  }

  std::string write(const Path& path) && {
    std::string text = "  Complete contraction:  " + spell_live();
    for (const std::vector<int>& positions : path) add_step(positions, &positions == &path.back());

    double naive = std::max<double>(std::ssize(network_.inputs) - 1, 1) + (sums_ ? 1 : 0);
    for (const Network::Label& label : network_.labels) {
      naive = label.size == 0 ? 0 : naive * static_cast<double>(label.size);
    }
    constexpr auto kExponent = std::chars_format::scientific;
    const double speedup = naive / (flops_ + 1);
    text += core::concat("\n         Naive scaling:  ", network_.labels.size(),
                         "\n     Optimized scaling:  ", scaling_,
                         "\n      Naive FLOP count:  ", format(naive, kExponent),
                         "\n  Optimized FLOP count:  ", format(flops_ + 1, kExponent),
                         "\n   Theoretical speedup:  ",
                         format(speedup, speedup < 1e15 ? std::chars_format::fixed : kExponent),
                         "\n  Largest intermediate:  ", format(largest_, kExponent), " elements\n");
    text.append(74, '-').append("\nscaling ");
    append_right(text, "current", 24);
    append_right(text, "remaining", 41);
    return text.append("\n").append(74, '-').append(rows_);
  }

 private:
  struct Term {
    std::vector<int> labels;
    std::string text;
  };

  void add_term(std::vector<int> labels) {
    live_.push_back(static_cast<int>(terms_.size()));
    std::string text = spell(labels);
    terms_.push_back({std::move(labels), std::move(text)});
  }

  /// The positions rise.
  void add_step(std::span<const int> positions, bool is_last) {
    std::string current;
    std::vector<int> labels;
    for (std::size_t n = positions.size(); n-- > 0;) {
      const Term term = std::move(terms_[live_[positions[n]]]);
      live_.erase(live_.begin() + positions[n]);
      current.append(term.text).append(n > 0 ? "," : "->");
      labels.reserve(labels.size() + term.labels.size());
      for (const int label : term.labels) {
        --users_[label];
        const int step = static_cast<int>(terms_.size());
        if (std::exchange(seen_in_[label], step) != step) labels.push_back(label);
      }
    }
    const std::size_t loops = labels.size();
    const double terms = volume_of(labels);
    const bool sums = std::erase_if(labels, [&](int label) { return users_[label] == 0; }) > 0;
    for (const int label : labels) ++users_[label];
    flops_ += terms * (sums ? 2 : 1);
    scaling_ = std::max(scaling_, loops);
    largest_ = std::max(largest_, volume_of(labels));
    if (is_last) labels = network_.output;
    add_term(std::move(labels));

    rows_ += '\n';
    append_right(rows_, std::to_string(loops), 4);
    append_right(rows_.append(4, ' '), current += terms_.back().text, 24);
    append_right(rows_ += ' ',
                 live_.size() <= kMostRemainingListed ? spell_live()
                                                      : core::concat(live_.size(), " operands"),
                 40);
  }

  [[nodiscard]] double volume_of(std::span<const int> labels) const {
    double volume = 1;
    for (const int label : labels) volume *= static_cast<double>(network_.labels[label].size);
    return volume;
  }

  [[nodiscard]] std::string spell(std::span<const int> labels) const {
    std::string text;
    for (const int label : labels) {
      if (is_spaced_ && !text.empty()) text += ' ';
      for (const char byte : network_.labels[label].name) text += byte;
    }
    return text;
  }

  [[nodiscard]] std::string spell_live() const {
    std::string text;
    for (const int& term : live_) {
      text.append(terms_[term].text).append(&term == &live_.back() ? "->" : ",");
    }
    return text += output_;
  }

  const Network& network_;
  std::vector<int> users_;    // of each label: axes of live terms and of the output
  std::vector<int> seen_in_;  // of each label: the last step that had it
  bool is_spaced_;
  std::string output_;
  std::vector<Term> terms_;
  std::vector<int> live_;
  bool sums_ = false;  // as NumPy judges it: two operands share a label
  double flops_ = 0;
  double largest_ = 0;
  std::size_t scaling_ = 0;
  std::string rows_;
};

}  // namespace

std::string report_path(const Network& network, const Path& path) {
  return Report(network).write(path);
}

}  // namespace einsmith::api
