#include "blas/product.h"

#include "blas/kernels/cache.h"
#include "blas/sharing.h"

namespace einsmith::blas {
namespace {

constexpr Index kLineBytes = 64;

/// The panel's square on the diagonal is copied mirrored, and then its stored triangle over that.
template <class T>
[[gnu::noinline]] void pack_mirrored(const Operand<T>& operand, Range rows, Range terms,
                                     const Panels<T>& to) {
  const bool is_hermitian = kIsComplex<T> && operand.structure == Structure::hermitian;
  const auto mirror = [&](Block<const T> block) {
    block.is_conjugated ^= is_hermitian;
    return block.transposed();
  };
  const bool lies_across = operand.block.row_stride != 1;
  const Block<const T> stored = lies_across ? mirror(operand.block) : operand.block;
  const bool is_upper = operand.is_upper != lies_across;
  const auto copy = [&](bool is_stored, Range part, Range span, const Panels<T>& panels) {
    span = span.within(terms);
    if (span.empty()) return;
    copy_block((is_stored ? stored : mirror(stored)).from(part.begin, span.begin), part.size(),
               span.size(), panels.from_column(span.begin - terms.begin));
  };
  copy(!is_upper, rows, {terms.begin, rows.begin}, to);
  copy(is_upper, rows, {rows.end, terms.end}, to);
  Panels<T> panel = to;
  for (Index top = rows.begin; top < rows.end; top += to.rows, panel.data += to.panel_stride) {
    const Range own = rows.within({top, top + to.rows});
    copy(!is_upper, own, {rows.begin, own.begin}, panel);
    copy(false, own, own, panel);
    copy(is_upper, own, {own.end, rows.end}, panel);
    const Range square = own.within(terms);
    if (square.empty()) continue;
    const auto from_row = [&](Index row) {
      return panel.from_column(square.begin - terms.begin).data + (row - top);
    };
    const Block<T> corner = {from_row(square.begin), 1, to.column_stride};
    copy_half(stored.from(square.begin, square.begin), square.size(), is_upper, corner);
    const Range rest = is_upper ? Range{top, square.begin} : Range{square.end, own.end};
    if (!rest.empty()) {
      copy_block(stored.from(rest.begin, square.begin), rest.size(), square.size(),
                 panels_in(from_row(rest.begin), to.column_stride));
    }
    if (is_hermitian) clear_imaginary_diagonal(corner, square.size());
  }
}

/// A block of a factor, as the micro-tiles read it.
template <class T>
struct Source {
  const T* data;
  Index panel_stride;
  Index row_stride;
  Index term_stride;
  bool is_conjugated;
};

template <class T>
Source<T> source_of(const Operand<T>& operand, Range rows, Range terms, Index panel_rows,
                    T* buffer) {
  if (buffer == nullptr) {
    const Block<const T>& block = operand.block;
    return {&block(rows.begin, terms.begin), panel_rows * block.row_stride, block.row_stride,
            block.column_stride, block.is_conjugated};
  }
  const Panels<T> panels = {buffer, panel_rows, panel_rows, panel_rows * terms.size()};
  if (operand.structure == Structure::general) {
    copy_block(operand.block.from(rows.begin, terms.begin), rows.size(), terms.size(), panels);
  } else {
    pack_mirrored(operand, rows, terms, panels);
  }
  return {buffer, panels.panel_stride, 1, panel_rows, false};
}

/// One thread's part of a product whose output is column-major.
template <class T>
class Region {
 public:
  Region(const Product<T>& product, Range rows, Range columns)
      : product_(product), sizes_(geometry<T>()), rows_(rows), columns_(columns) {}

  [[gnu::flatten]] void run() {
    const Product<T>& p = product_;
    packs_left_ = should_pack_left();
    packs_right_ = should_pack_right();
    // Few columns of an unpacked factor go together, since each is a stream for the prefetchers.
    // Short columns that lie side by side are one stream.
    const Index term_bytes = p.left.block.ld() * kBytes<T>;
    const bool is_deep =
        packs_left_ || term_bytes <= 2 * kLineBytes || p.terms * term_bytes <= tuning::kCachedBytes;
    const Index depth = even_step(p.terms, is_deep ? sizes_.depth : tuning::kUnpackedDepth,
                                  ProductMicroTile::kUnrolled);
    const Index height =
        even_step(rows_.size(), sizes_.block_rows * (4 * depth <= sizes_.depth ? 4 : 1),
                  sizes_.microtile_rows);
    const Index width = even_step(columns_.size(), sizes_.block_columns, sizes_.microtile_columns);
    const Index left_room =
        packs_left_ ? (height + sizes_.microtile_rows) * depth & -sizes_.lanes : 0;
    const Index room = left_room + (packs_right_ ? (width + sizes_.microtile_columns) * depth : 0);
    T* const scratch = room > 0 ? scratch_for<T>(room) : nullptr;
    if (room > 0 && scratch == nullptr) return run_on_stack();
    run_blocks(height, width, depth, scratch, room > 0 ? scratch + left_room : nullptr);
  }

 private:
  /// The blocks are one micro-tile high, and as wide as the stack's share allows.
  [[gnu::noinline, gnu::cold]] void run_on_stack() {
    constexpr Index kDepth = 48;
    constexpr Index kRoom = kStackScratchBytes / sizeof(T);
    alignas(kLineBytes) std::array<std::byte, kStackScratchBytes> bytes;
    T* const scratch = reinterpret_cast<T*>(bytes.data());
    const Index panels = (kRoom / kDepth - sizes_.microtile_rows) / sizes_.microtile_columns;
    run_blocks(sizes_.microtile_rows, panels * sizes_.microtile_columns, kDepth, scratch,
               scratch + sizes_.microtile_rows * kDepth);
  }

  void run_blocks(Index height, Index width, Index depth, T* left_buffer, T* right_buffer) {
    const Product<T>& p = product_;
    for (Index first = columns_.begin; first < columns_.end; first += width) {
      const Range columns = columns_.within({first, first + width});
      const Range reach = rows_in(columns).within(rows_);
      for (Index term = 0; term < p.terms; term += depth) {
        const Range terms = {term, std::min(term + depth, p.terms)};
        const Source<T> right = source_of(p.right, columns, terms, sizes_.microtile_columns,
                                          packs_right_ ? right_buffer : nullptr);
        for (Index top = reach.begin; top < reach.end; top += height) {
          if (is_stopped()) return;
          const Range rows = reach.within({top, top + height});
          multiply(source_of(p.left, rows, terms, sizes_.microtile_rows,
                             packs_left_ ? left_buffer : nullptr),
                   right, rows, columns, terms);
        }
      }
    }
  }

  /// At most about `most`, and such that the last step is not much shorter than the others.
  static Index even_step(Index size, Index most, Index unit) {
    return size <= most ? size : round_up(divide_up(size, divide_up(size, most)), unit);
  }

  [[nodiscard]] bool should_pack_left() const {
    const Operand<T>& left = product_.left;
    if (left.structure != Structure::general || left.block.row_stride != 1) return true;
    if (columns_.size() < tuning::kLeastUsesOfPackedLeft * sizes_.microtile_columns) return false;
    return product_.terms * left.block.ld() * kBytes<T> > tuning::kUnpackedBytes;
  }

  [[nodiscard]] bool should_pack_right() const {
    const Operand<T>& right = product_.right;
    if (right.structure != Structure::general) return true;
    const bool lies_across = right.block.row_stride == 1;
    const Index least =
        lies_across ? tuning::kLeastUsesOfTransposedRight : tuning::kLeastUsesOfPackedRight;
    const bool is_small = product_.terms * right.block.ld() * kBytes<T> <= tuning::kUnpackedBytes;
    return rows_.size() >= least * sizes_.microtile_rows && !(lies_across && is_small);
  }

  [[nodiscard]] Range rows_in(Range columns) const {
    return {product_.part == Finish::lower ? columns.begin : 0,
            product_.part == Finish::upper ? columns.end : product_.rows};
  }

  void multiply(const Source<T>& left, const Source<T>& right, Range rows, Range columns,
                Range terms) {
    const bool is_packed = packs_left_ && packs_right_;
    const T beta = terms.begin == 0 ? product_.beta : T{1};
    ProductMicroTile::Arguments& arguments = arguments_;
    arguments.a_step = left.term_stride * kBytes<T>;
    arguments.a_microtile = left.panel_stride * kBytes<T>;
    arguments.b_step = right.term_stride * kBytes<T>;
    arguments.b_column = right.row_stride * kBytes<T>;
    arguments.c_column = product_.c.column_stride * kBytes<T>;
    arguments.c_microtile = sizes_.microtile_rows * kBytes<T>;
    arguments.bodies = is_packed ? terms.size() / ProductMicroTile::kUnrolled : 0;
    arguments.terms = terms.size() - arguments.bodies * ProductMicroTile::kUnrolled;
    set_scalars(arguments, product_.alpha, beta);
    ProductMicroTile microtile = {
        .type = dtype_of<T>(), .flags = conjugation_flags(left.is_conjugated, right.is_conjugated)};
    if (is_packed) {
      microtile.flags |= ProductMicroTile::kPacked;
      microtile.panel_rows = sizes_.microtile_rows;
      microtile.panel_columns = sizes_.microtile_columns;
    }
    const T* panel = right.data;
    for (Index j = columns.begin; j < columns.end; j += sizes_.microtile_columns) {
      microtile.columns = std::min<Index>(sizes_.microtile_columns, columns.end - j);
      arguments.b = panel;
      panel += right.panel_stride;
      arguments.upcoming = panel;
      multiply_column(left, rows, j, microtile);
    }
  }

  /// The micro-tiles of one panel of columns. Those that the diagonal crosses are each a variant.
  void multiply_column(const Source<T>& left, Range rows, Index j, ProductMicroTile microtile) {
    const Index height = sizes_.microtile_rows;
    const Range needed = rows_in({j, j + microtile.columns}).within(rows);
    if (needed.empty()) return;
    const Range uncrossed = rows_in({j + microtile.columns - 1, j + 1}).within(rows);
    Index within = (needed.begin - rows.begin) & -sizes_.lanes;
    Index row = rows.begin + within;
    const T* panel = left.data;
    for (; within >= height; within -= height) panel += left.panel_stride;
    while (row < needed.end) {
      const Index count = std::min(height - within, needed.end - row);
      const bool is_crossed = row < uncrossed.begin || row + count > uncrossed.end;
      Index microtiles = 1;
      while (!is_crossed && count == height && row + (microtiles + 1) * height <= uncrossed.end)
        ++microtiles;
      microtile.rows = count;
      microtile.finish = is_crossed ? product_.part : Finish::whole;
      microtile.diagonal = is_crossed ? j - row : 0;
      arguments_.a = panel + within;
      arguments_.c = &product_.c(row, j);
      arguments_.microtiles = microtiles;
      run_variant(microtile, arguments_);
      row += microtiles * count;
      panel += microtiles * left.panel_stride;
      within = 0;
    }
  }

  const Product<T>& product_;
  const Geometry& sizes_;
  Range rows_;
  Range columns_;
  bool packs_left_ = false;
  bool packs_right_ = false;
  ProductMicroTile::Arguments arguments_;
};

/// Each thread packs for itself, so the squarest parts cost least. Rows of a column-major output
/// share lines, so columns are split sooner.
int row_parts(int threads, Index rows, Index columns) {
  const auto packed = [&](int parts) {
    return 4 * (rows / parts) + 5 * (columns * parts / threads);
  };
  int best = 1;
  for (int parts = 2; parts <= threads; ++parts) {
    if (threads % parts == 0 && packed(parts) < packed(best)) best = parts;
  }
  return best;
}

}  // namespace

template <class T>
void Product<T>::run_unfolded(Operand<T>& mirrored) {
  Buffer<T> buffer;
  const Index ld = round_up(terms, geometry<T>().lanes);
  T* const whole = buffer.hold(ld * terms);
  if (whole == nullptr) return run_in_blocks();
  pack_mirrored(mirrored, {0, terms}, {0, terms}, {whole, ld, ld, ld * terms});
  mirrored = {{whole, 1, ld}};
  run();
}

template <class T>
void Product<T>::run_transposed() {
  Buffer<T> buffer;
  const Index ld = round_up(rows, geometry<T>().lanes);
  T* const copy = buffer.hold(ld * terms);
  copy_block(left.block, rows, terms, panels_in(copy, ld));
  left = {{copy, 1, ld}};
  run();
}

template <class T>
void Product<T>::run_in_blocks() const {
  if (work() < 2) return Region<T>(*this, {0, rows}, {0, columns}).run();
  const int threads = threads_for(work());
  const int down = part == Finish::whole ? row_parts(threads, rows, columns) : 1;
  const Slope slope = part == Finish::whole   ? Slope::level
                      : part == Finish::upper ? Slope::rising
                                              : Slope::falling;
  const Geometry& sizes = geometry<T>();
  share(threads, threads, [&](Index task) {
    const Range own_rows = part_of({0, rows}, task % down, down, kLineBytes / kBytes<T>);
    const Range own_columns =
        part_of({0, columns}, task / down, threads / down, sizes.microtile_columns, slope);
    if (!own_rows.empty() && !own_columns.empty()) Region<T>(*this, own_rows, own_columns).run();
  });
}

#define EINSMITH_INSTANTIATE(T) template struct Product<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
