// The element types. scripts/refresh-shaders writes this from src/ops/storage.rs.

const uint F32 = 0;
const uint I32 = 1;
const uint U32 = 2;
const uint F16 = 3;
const uint BF16 = 4;
const uint BITS16 = 5;
const uint U8 = 6;
const uint I8 = 7;
const uint BOOL = 8;
const uint I64 = 9;
const uint F64 = 10;

#define IS_FLOAT(type) ((type) == F32 || (type) == F16 || (type) == BF16 || (type) == F64)
#define IS_SIGNED(type) ((type) == I32 || (type) == I8 || (type) == I64)
#define IS_NARROW(type) ((type) == F16 || (type) == BF16 || (type) == BITS16)
#define IS_BYTE(type) ((type) == U8 || (type) == I8 || (type) == BOOL)
