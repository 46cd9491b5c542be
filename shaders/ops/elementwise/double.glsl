// The functions on f64. GLSL has only arithmetic and roots for doubles, so the others are series,
// taken one element at a time. Infinities and NaN are recognised by their bits.

const uint64_t DOUBLE_SIGN = 1ul << 63, DOUBLE_INFINITY = 0x7fful << 52, DOUBLE_NAN = 0xffful << 51;
const uint64_t DOUBLE_LEAST_NORMAL = 1ul << 52;

#define REAL uint64BitsToDouble
#define LONG doubleBitsToUint64

// The HIGH part has 32 bits, so its product with an exponent is exact.
const double DOUBLE_LN_2_HIGH = 0.69314718036912381649lf;
const double DOUBLE_LN_2_LOW = 1.9082149292705878e-10lf;
const double ROOT_OF_HALF = 0.70710678118654752lf, INVERSE_ROOT_OF_PI = 0.56418958354775629lf;

// For n from -1022 to 1023.
double two_to(int n) {
    return REAL(uint64_t(1023 + n) << 52);
}

// The leading 26 bits. The product of two such numbers is exact.
double leading(double x) {
    return REAL(LONG(x) >> 27 << 27);
}

// |x|, cut to `most`. NaN is cut too.
double size_within(uint64_t x, double most) {
    return REAL(min(x & ~DOUBLE_SIGN, LONG(most)));
}

uint64_t with_sign(double size, uint64_t sign) {
    return LONG(size) & ~DOUBLE_SIGN | sign & DOUBLE_SIGN;
}

double within(uint64_t x, double most) {
    return REAL(with_sign(size_within(x, most), x));
}

// e^r - 1 - r, for |r| up to 0.35.
double exp_terms(double r) {
    double series = 1.0;
    [[unroll]] for (int n = 14; n > 2; n--) series = 1.0 + series * r * (1.0lf / n);
    return 0.5 * r * r * series;
}

// e^(x + low), for |x| up to 1,000 and a small `low`. The first two terms are added exactly.
double exp_of(double x, double low) {
    double n = floor((x + low) * 1.4426950408889634lf + 0.5);
    precise double offset = x - n * DOUBLE_LN_2_HIGH, rest = low - n * DOUBLE_LN_2_LOW;
    precise double r = offset + rest, high = r + 67108864.0 - 67108864.0;
    precise double fraction = 1.0 + high + (offset - high + rest + exp_terms(r));
    // One power of two could not reach the subnormals or infinity.
    precise double result = fraction * two_to(int(n) / 2) * two_to(int(n) - int(n) / 2);
    return result;
}

// 2 atanh(s) - 2 s, for |s| up to 0.172.
double atanh_terms(double s) {
    double series = 0.0;
    [[unroll]] for (int n = 25; n > 1; n -= 2) series = (series + 2.0lf / n) * (s * s);
    return s * series;
}

// The logarithm of a positive, finite number, as 26 leading bits and `low`. With s = f / (2 + f),
// that of 1 + f is 2 atanh(s).
double log_of(uint64_t x, out double low) {
    bool is_subnormal = x < DOUBLE_LEAST_NORMAL;
    if (is_subnormal) x = LONG(double(x));
    int64_t whole = int64_t(x - LONG(ROOT_OF_HALF)) >> 52;
    double exponent = double(int(whole) - (is_subnormal ? 1074 : 0));
    precise double f = REAL(x - uint64_t(whole << 52)) - 1.0, s = leading(f / (2.0 + f));
    precise double s_low = (f - 2.0 * s - s * leading(f) - s * (f - leading(f))) / (2.0 + f);
    precise double terms = 2.0 * s_low + atanh_terms(s + s_low) + exponent * DOUBLE_LN_2_LOW;
    precise double high = leading(exponent * DOUBLE_LN_2_HIGH + 2.0 * s + terms);
    precise double rest = exponent * DOUBLE_LN_2_HIGH - high + 2.0 * s + terms;
    low = rest;
    return high;
}

uint64_t one_log(uint64_t x) {
    if (x << 1 == 0) return DOUBLE_SIGN | DOUBLE_INFINITY;
    if (x >= DOUBLE_INFINITY) return x == DOUBLE_INFINITY ? x : DOUBLE_NAN;
    double low, high = log_of(x, low);
    precise double sum = high + low;
    return LONG(sum);
}

// As C's `pow`.
uint64_t one_pow(uint64_t x, uint64_t y) {
    uint64_t size = x & ~DOUBLE_SIGN;
    if (x == LONG(1.0lf) || y << 1 == 0) return LONG(1.0lf);
    if (max(size, y & ~DOUBLE_SIGN) > DOUBLE_INFINITY) return DOUBLE_NAN;
    // All larger doubles are even.
    double halved = 0.5 * size_within(y, two_to(54)), parity = halved - floor(halved);
    bool odd = parity == 0.5, even = parity == 0.0 && y << 1 >= LONG(1.0lf) << 1;
    uint64_t sign = odd ? x & DOUBLE_SIGN : 0;
    if (size == 0 || size == DOUBLE_INFINITY) {
        return sign | ((size == 0) == (y >= DOUBLE_SIGN) ? DOUBLE_INFINITY : 0);
    }
    if (size != x && !odd && !even) return DOUBLE_NAN;
    // The result saturates well before these bounds, unless the base is 1.
    double log_low, log_high = log_of(size, log_low), power = within(y, two_to(70));
    precise double high = leading(power) * log_high;
    precise double low = (power - leading(power)) * log_high + power * log_low;
    return with_sign(exp_of(within(LONG(high), 999.0), within(LONG(low), 1.0)), sign);
}

// The bits of 1 / (2 pi), from 64 places before the point.
const uint LONG_TURNS_PER_RADIAN[39] = {
    0x00000000u, 0x00000000u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u,
    0x4f10e410u, 0x7f9458eau, 0xf7aef158u, 0x6dc91b8eu, 0x909374b8u, 0x01924bbau, 0x82746487u,
    0x3f877ac7u, 0x2c4a69cfu, 0xba208d7du, 0x4baed121u, 0x3a671c09u, 0xad17df90u, 0x4e64758eu,
    0x60d4ce7du, 0x272117e2u, 0xef7e4a0eu, 0xc7fe25ffu, 0xf7816603u, 0xfbcbc462u, 0xd6829b47u,
    0xdb4d9fb3u, 0xc9f2c26du, 0xd3d18fd9u, 0xa797fa8bu, 0x5d49eeb1u, 0xfaf97c5eu, 0xcf41ce7du,
    0xe294a4bau, 0x9afed7ecu, 0x47e35742u, 0x1580cc11u};

// As `reduce_large` for f32, for a magnitude of at least 1/2. The digits are multiplied by 192 bits
// of the table, a word at a time from the last, and the top 128 are the fraction of a turn.
double reduce_angle(uint64_t size, out uint quarters) {
    uint64_t digits = size % DOUBLE_LEAST_NORMAL | DOUBLE_LEAST_NORMAL;
    uint64_t high = 0, low = 0, carry = 0;
    uint offset = uint(size >> 52) - 1075 + 64;
    [[unroll]] for (int i = 5; i >= 0; i--) {
        uint at = offset / 32 + i;
        uint64_t pair = uint64_t(LONG_TURNS_PER_RADIAN[at]) << 32 | LONG_TURNS_PER_RADIAN[at + 1];
        uint64_t word = pair << offset % 32 >> 32, sum = word * uint(digits) + uint(carry);
        carry = (carry >> 32) + (sum >> 32) + word * (digits >> 32);
        low = low >> 32 | high << 32;
        high = high >> 32 | sum << 32;
    }
    high += low >> 63;
    quarters = uint(high + (1ul << 61) >> 62);
    double rest = double(int64_t(high - (uint64_t(quarters) << 62)));
    return (rest + double(int64_t(low)) * two_to(-64)) * 3.4061215800865545e-19lf; // 2 pi / 2^64
}

uint64_t one_sine(uint64_t x, bool cosine) {
    uint64_t size = x & ~DOUBLE_SIGN;
    if (size >= DOUBLE_INFINITY) return DOUBLE_NAN;
    if (size < LONG(two_to(-27))) return cosine ? LONG(1.0lf) : x;
    uint quarters = 0;
    double r = REAL(size), odd = 1.0, even = 1.0;
    if (r > 0.78) r = reduce_angle(size, quarters);
    quarters += uint(cosine);
    [[unroll]] for (int n = 18; n > 0; n -= 2) {
        even = 1.0 - even * (r * r) * (1.0lf / (n * (n - 1)));
        odd = 1.0 - odd * (r * r) * (1.0lf / (n * (n + 1)));
    }
    uint64_t sign = uint64_t(quarters) << 62 ^ (cosine ? 0 : x);
    return LONG(quarters % 2 == 0 ? r * odd : even) ^ sign & DOUBLE_SIGN;
}

// e^(-factor size^2), where the factor is a power of two. The square is not rounded.
double bell(double size, double factor) {
    precise double high = leading(size), low = factor * (high - size) * (size + high);
    return exp_of(-factor * high * high, low);
}

// erf(size) / e^(-size^2), for a size up to 1, by a series of positive terms.
double erf_factor(double size) {
    double series = 1.0;
    [[dont_unroll]] for (int n = 43; n > 1; n -= 2) series = 1.0 + series * (2.0 * size * size) / n;
    return 2.0 * INVERSE_ROOT_OF_PI * size * series;
}

// erfc(size) / e^(-size^2), for a size from 1, by its continued fraction.
double erfc_factor(double size) {
    double inner = size;
    [[dont_unroll]] for (int n = 16 + int(200.0 / (size * size)); n > 0; n--) {
        inner = size + 0.5 * n / inner;
    }
    return INVERSE_ROOT_OF_PI / inner;
}

uint64_t one_erf(uint64_t x) {
    double size = size_within(x, 8.0), weight = bell(size, 1.0);
    return with_sign(size < 1.0 ? weight * erf_factor(size) : 1.0 - weight * erfc_factor(size), x);
}

uint64_t one_tanh(uint64_t x) {
    double size = size_within(x, 32.0);
    if (size < two_to(-27)) return x;
    double twice = 2.0 * size;
    double growth = size < 0.17 ? twice + exp_terms(twice) : exp_of(twice, 0.0) - 1.0;
    return with_sign(growth / (growth + 2.0), x);
}

// A gate of activation.glsl, at -size.
double double_tail(uint function, double size) {
    if (function == GELU) {
        double scaled = size * ROOT_OF_HALF, weight = 0.5 * bell(size, 0.5);
        return scaled < 1.0 ? 0.5 - weight * erf_factor(scaled) : weight * erfc_factor(scaled);
    }
    double slope = 1.5957691216057307lf + 0.071354816272600249lf * size * size;
    double decay = exp_of(-min(function == GELU_TANH ? size * slope : size, 999.0lf), 0.0);
    return decay / (1.0 + decay);
}

uint64_t one_gated(uint function, uint64_t x) {
    double size = size_within(x, function == GELU ? 44.0 : 999.0);
    double tail = double_tail(function, size);
    bool negative = x >= DOUBLE_SIGN;
    if (function == SIGMOID) return LONG(negative ? tail : 1.0 - tail);
    return negative ? with_sign(size * tail, x) : tail == 0.0 ? x : LONG(size * (1.0 - tail));
}

// Returns `expression` of each `a` in x and `b` in y.
#define EACH_LANE(x, y, expression)                                                            \
    u64vec4 xs = x, ys = y;                                                                    \
    [[dont_unroll]] for (uint i = 0; i < 4; i++) {                                             \
        uint64_t a = xs.x, b = ys.x;                                                           \
        xs = u64vec4(xs.yzw, expression), ys = ys.yzwx;                                        \
    }                                                                                          \
    return xs;

#define OF_A_NUMBER(name, expression)                                                          \
    UNARY(u64vec4, name) { EACH_LANE(x, x, a << 1 > DOUBLE_INFINITY << 1 ? a : expression) }

OF_A_NUMBER(double_exp, LONG(exp_of(within(a, 999.0), 0.0)))
OF_A_NUMBER(double_log, one_log(a))
OF_A_NUMBER(double_sin, one_sine(a, false))
OF_A_NUMBER(double_cos, one_sine(a, true))
OF_A_NUMBER(double_erf, one_erf(a))
OF_A_NUMBER(double_tanh, one_tanh(a))
OF_A_NUMBER(double_gelu, one_gated(GELU, a))
OF_A_NUMBER(double_gelu_tanh, one_gated(GELU_TANH, a))
OF_A_NUMBER(double_silu, one_gated(SILU, a))
OF_A_NUMBER(double_sigmoid, one_gated(SIGMOID, a))
BINARY(u64vec4, double_pow) { EACH_LANE(x, y, one_pow(a, b)) }

u64vec4 with_sign(dvec4 size, u64vec4 sign) {
    return LONG(size) | sign & DOUBLE_SIGN;
}

BINARY(u64vec4, double_add) { return LONG(REAL(x) + REAL(y)); }
BINARY(u64vec4, double_sub) { return LONG(REAL(x) - REAL(y)); }
BINARY(u64vec4, double_mul) { return LONG(REAL(x) * REAL(y)); }
BINARY(u64vec4, double_div) { return LONG(REAL(x) / REAL(y)); }
UNARY(u64vec4, double_recip) { return LONG(1.0 / REAL(x)); }
UNARY(u64vec4, double_sqrt) { return LONG(sqrt(REAL(x))); }
UNARY(u64vec4, double_rsqrt) { return LONG(1.0 / REAL(OPAQUE(LONG(sqrt(REAL(x)))))); }
UNARY(u64vec4, double_floor) { return with_sign(floor(REAL(x)), x); }
UNARY(u64vec4, double_ceil) { return with_sign(ceil(REAL(x)), x); }

// Mesa 26.2 optimises `roundEven` of a double away on lavapipe.
UNARY(u64vec4, double_round) {
    dvec4 size = REAL(min(x & ~DOUBLE_SIGN, LONG(two_to(52)))), whole = floor(size);
    bvec4 is_odd = notEqual(floor(0.5 * whole), 0.5 * whole);
    bvec4 up = mix(greaterThan(size - whole, dvec4(0.5)), is_odd, equal(size - whole, dvec4(0.5)));
    return mix(with_sign(whole + dvec4(up), x), x, equal(size, dvec4(two_to(52))));
}
