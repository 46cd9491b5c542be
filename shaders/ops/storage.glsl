// The element types. scripts/refresh-shaders writes this from src/ops/storage.rs.

const uint F32 = 0, I32 = 1, U32 = 2, F16 = 3, BF16 = 4, BITS16 = 5;

#define IS_FLOAT(type) ((type) == F32 || (type) == F16 || (type) == BF16)
#define IS_NARROW(type) ((type) == F16 || (type) == BF16 || (type) == BITS16)
