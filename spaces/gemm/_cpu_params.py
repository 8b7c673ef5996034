"""The parameters of cpu.c, as plain data."""

PARAMS: dict[str, list[int | str]] = {
    "vector_width": [4, 8, 16],  # floats in a vector
    "tile_m": [4, 5, 6, 8],  # rows of C held in registers
    "tile_vectors": [2, 3, 4, 5],  # vectors in each of those rows
    "block_m": [256, 1024],  # rows of A that share one packing of B
    "block_n": [64, 128, 256, 512],  # columns in the packed block of B
    "block_k": [64, 128, 256, 512],  # rows in the packed block of B
    "pack_a": [0, 1],  # copy A, rather than read it in place
    "unroll": [4, 8],  # steps of k in the inner loop
    "stream_k": [4, 8, 16],  # rows of B that a thin product reads side by side
    "swap_m": [64],  # up to this m, a column-major B is read in place and A is packed instead
    "split": ["columns", "rows"],  # which side of C threads prefer to divide
}

FEATURES: dict[str, str] = {
    "tile_n": "tile_vectors * vector_width",
}

CONSTRAINTS: list[str] = [
    "4 * vector_width == device.vector_bytes",
    "(tile_m + 1) * tile_vectors + 1 <= device.vector_registers",
    "device.threads > 1 or split == 'columns'",
]

DEFAULT: dict[str, int | str] = {
    "vector_width": 8,
    "tile_m": 6,
    "tile_vectors": 2,
    "block_m": 1024,
    "block_n": 128,
    "block_k": 256,
    "pack_a": 0,
    "unroll": 8,
    "stream_k": 8,
    "swap_m": 64,
    "split": "columns",
}
