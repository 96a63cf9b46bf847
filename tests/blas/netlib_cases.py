"""Random arguments for each Fortran routine of netlib's BLAS that computes."""

import ctypes
import itertools

import numpy as np

# In capitals are matrices: general, band, triangular or symmetric, packed, and a triangular band.
# `side` and `op` say what shapes they have.
SIGNATURES = {
    "sdcz": {
        "?axpy": "n alpha x y",
        "?scal": "n alpha x",
        "i?amax": "n x",
        "?rotg": "number number out out",
        "?gemv": "op n n2 alpha A x beta y",
        "?gbmv": "op n n2 k k2 alpha BAND x beta y",
        **dict.fromkeys(["?trmv", "?trsv"], "uplo op diag n HALF x"),
        **dict.fromkeys(["?tbmv", "?tbsv"], "uplo op diag n k BAND x"),
        **dict.fromkeys(["?tpmv", "?tpsv"], "uplo op diag n PACKED x"),
        "?gemm": "op op2 n n2 k alpha A B beta C",
        "?symm": "side uplo n n2 alpha HALF B beta C",
        "?syrk": "uplo turn n k alpha A beta HALF",
        "?syr2k": "uplo turn n k alpha A B beta HALF",
        **dict.fromkeys(["?trmm", "?trsm"], "side uplo op diag n n2 alpha HALF B"),
    },
    "sd": {
        **dict.fromkeys(["?nrm2", "?asum"], "n x"),
        "?dot": "n x y",
        "?rot": "n x y real real",
        "?rotmg": "number number number number out",
        "?symv": "uplo n alpha HALF x beta y",
        "?sbmv": "uplo n k alpha BAND x beta y",
        "?spmv": "uplo n alpha PACKED x beta y",
        "?ger": "n n2 alpha x y A",
        "?syr": "uplo n alpha x HALF",
        "?spr": "uplo n alpha x PACKED",
        "?syr2": "uplo n alpha x y HALF",
        "?spr2": "uplo n alpha x y PACKED",
    },
    "cz": {
        **dict.fromkeys(["#?nrm2", "#?asum"], "n x"),
        **dict.fromkeys(["?dotu", "?dotc"], "n x y"),
        "?#scal": "n real x",
        "?#rot": "n x y real real",
        "?hemv": "uplo n alpha HALF x beta y",
        "?hbmv": "uplo n k alpha BAND x beta y",
        "?hpmv": "uplo n alpha PACKED x beta y",
        **dict.fromkeys(["?geru", "?gerc"], "n n2 alpha x y A"),
        "?her": "uplo n real x HALF",
        "?hpr": "uplo n real x PACKED",
        "?her2": "uplo n alpha x y HALF",
        "?hpr2": "uplo n alpha x y PACKED",
        "?hemm": "side uplo n n2 alpha HALF B beta C",
        "?herk": "uplo mirror n k real A real HALF",
        "?her2k": "uplo mirror n k alpha A B real HALF",
    },
}
DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
LETTERS = {"uplo": "UL", "side": "LR", "diag": "NU", "turn": "NT", "mirror": "NC"}
LETTERS |= dict.fromkeys(["op", "op2"], "NTC")


class Case:
    """Random arguments, in which one operand has a trouble. What no routine reads would signal."""

    def __init__(self, signature, dtype, most, trouble, rng):
        self.rng, self.dtype, self.trouble = rng, np.dtype(dtype), trouble
        self.words = signature.split()
        self.order = int(rng.integers(1, rng.choice([4, 12, most, most]))) + 1
        self.chosen = {word: rng.choice(list(some)) for word, some in LETTERS.items()}
        operands = [n for n, word in enumerate(self.words) if self.is_operand(word)]
        troubled = rng.choice(operands)
        self.arguments, self.sizes = [], {}
        for n, word in enumerate(self.words):
            self.arguments += self.make(word, n == troubled)
        self.description = f"{trouble} in argument {troubled} ({self.words[troubled]})"

    @staticmethod
    def is_operand(word):
        return word not in LETTERS and word not in ("n", "n2", "k", "k2", "out")

    def make(self, word, is_troubled):
        order, rng = self.order, self.rng
        if word in LETTERS:
            return [np.array(self.chosen[word], "S1")]
        if word in ("n", "n2", "k", "k2"):
            self.sizes[word] = max(order - rng.integers(3), 1)
            return [np.array(self.sizes[word], np.int32)]
        if word == "out":
            return [np.zeros(5, self.dtype)]
        if word in ("alpha", "beta", "real", "number"):
            dtype = np.finfo(self.dtype).dtype if word == "real" else self.dtype
            plain = not is_troubled and rng.random() < 0.3
            values = self.numbers(1, dtype, is_troubled)
            return [
                np.array([rng.integers(2) if word in ("beta", "number") else 1], dtype)
                if plain
                else values
            ]
        if word in ("x", "y"):
            step = rng.choice([1, 1, 2])
            values = self.signalling(order * step)
            values[::step] = self.numbers(order, self.dtype, is_troubled)
            return [values, np.array(step, np.int32)]
        is_upper = self.chosen["uplo"] == "U"
        if word == "PACKED":
            n = self.sizes["n"]
            j = np.arange(n)
            diagonal = j * (j + 3) // 2 if is_upper else j * (2 * n - j + 1) // 2
            return [self.matrix(n * (n + 1) // 2, diagonal, is_troubled)]
        rows = 2 * order + 1 if word == "BAND" else order
        columns = self.signalling(order * (rows + 1)).reshape(order, rows + 1)
        j = np.arange(order)
        diagonal = j * rows + (is_upper * self.sizes["k"] if word == "BAND" else j)
        columns[:, :rows] = self.matrix(order * rows, diagonal, is_troubled).reshape(order, rows)
        if word == "HALF":
            is_unit = "diag" in self.words and self.chosen["diag"] == "U"
            j, i = np.indices(columns.shape)
            unread = (i > j if is_upper else i < j) | (is_unit & (i == j))
            columns[unread] = self.signalling(unread.sum())
        return [columns, np.array(rows + 1, np.int32)]

    def matrix(self, count, diagonal, is_troubled):
        """Its diagonal dominates, so that solves are well conditioned."""
        values = self.numbers(count, self.dtype, is_troubled)
        kept = values[diagonal]
        values.view(np.finfo(self.dtype).dtype)[:] /= self.order
        values[diagonal] = kept
        return values

    def signalling(self, count):
        real = np.finfo(self.dtype).dtype
        bits = np.full(count * self.dtype.itemsize // real.itemsize, np.inf, real).view(
            f"u{real.itemsize}"
        )
        bits += 1
        return bits.view(self.dtype)

    def numbers(self, count, dtype, is_troubled):
        """None is 0, since netlib skips some products by 0."""
        limits = np.finfo(dtype)
        size = count * dtype.itemsize // limits.dtype.itemsize
        parts = self.rng.uniform(0.5, 1, size) * self.rng.choice([-1, 1], size)
        if is_troubled and self.trouble in ("infinity", "nan"):
            parts[self.rng.integers(size)] = np.inf if self.trouble == "infinity" else np.nan
        if is_troubled and self.trouble in ("huge", "tiny"):
            # Their squares leave the range, and their products with the others do not.
            parts *= float(limits.max) ** (0.6 if self.trouble == "huge" else -0.6)
        return parts.astype(limits.dtype).view(dtype)

    def copy_arguments(self):
        """The arrays, and pointers to them."""
        arrays = [argument.copy() for argument in self.arguments]
        return arrays, [ctypes.c_void_p(array.ctypes.data) for array in arrays]

    def __str__(self):
        return f"{self.description}, with {[a.item() for a in self.arguments if a.size == 1]}"


def routines():
    for prefixes, signatures in SIGNATURES.items():
        for prefix, (pattern, signature) in itertools.product(prefixes, signatures.items()):
            name = pattern.replace("?", prefix).replace("#", "s" if prefix == "c" else "d")
            yield name, signature, DTYPES[prefix]
