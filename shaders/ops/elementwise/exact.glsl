// The functions that need only integer operations: all of those on integers, and the comparisons
// and remainders of floats.
//
// It is included once for each width. V is a quad of BITS bits each, and FLOAT and INTEGER give a
// function its family's name.

#define ALL(value) V(value)
#define TOP (ALL(1) << BITS - 1)
#define PREDICATE(name) uvec4 name(const uint type, const V x)
#define COMPARISON(name) uvec4 name(const uint type, const V x, const V y)
#define SELECTION(name)                                                                        \
    V name(const uint type, const uvec4 condition, const V x, const V y) {                     \
        return mix(x, y, is(condition, 0));                                                    \
    }

// Integers. A signed byte is held with its sign extended. Arithmetic wraps.

#define SIGN_BIT (IS_SIGNED(type) ? TOP : ALL(0))
#define WIDTH ALL(IS_BYTE(type) ? 8 : BITS)

V negate_where(V x, V sign_bit) {
    return mix(-x, x, lessThan(sign_bit, TOP));
}

SELECTION(INTEGER(select))
UNARY(V, INTEGER(neg)) { return -x; }
UNARY(V, INTEGER(abs)) { return negate_where(x, x & SIGN_BIT); }
UNARY(V, INTEGER(relu)) { return max(x ^ SIGN_BIT, SIGN_BIT) ^ SIGN_BIT; }
UNARY(V, INTEGER(not)) { return type == BOOL ? x ^ 1 : ~x; }
BINARY(V, INTEGER(add)) { return x + y; }
BINARY(V, INTEGER(sub)) { return x - y; }
BINARY(V, INTEGER(mul)) { return x * y; }
BINARY(V, INTEGER(and)) { return x & y; }
BINARY(V, INTEGER(or)) { return x | y; }
BINARY(V, INTEGER(xor)) { return x ^ y; }
BINARY(V, INTEGER(minimum)) { return min(x ^ SIGN_BIT, y ^ SIGN_BIT) ^ SIGN_BIT; }
BINARY(V, INTEGER(maximum)) { return max(x ^ SIGN_BIT, y ^ SIGN_BIT) ^ SIGN_BIT; }
COMPARISON(INTEGER(eq)) { return uvec4(equal(x, y)); }
COMPARISON(INTEGER(ne)) { return uvec4(notEqual(x, y)); }
COMPARISON(INTEGER(lt)) { return uvec4(lessThan(x ^ SIGN_BIT, y ^ SIGN_BIT)); }
COMPARISON(INTEGER(le)) { return uvec4(lessThanEqual(x ^ SIGN_BIT, y ^ SIGN_BIT)); }
COMPARISON(INTEGER(gt)) { return INTEGER(lt)(type, y, x); }
COMPARISON(INTEGER(ge)) { return INTEGER(le)(type, y, x); }

BINARY(V, INTEGER(shl)) {
    return mix(ALL(0), x << (y & BITS - 1), lessThan(y, WIDTH));
}

BINARY(V, INTEGER(shr)) {
    V fill = mix(ALL(0), ~ALL(0), notEqual(x & SIGN_BIT, ALL(0)));
    return mix(ALL(0), (x ^ fill) >> (y & BITS - 1), lessThan(y, WIDTH)) ^ fill;
}

// A quotient or a remainder by zero is zero.
BINARY(V, INTEGER(div)) {
    V size = INTEGER(abs)(type, y), whole = INTEGER(abs)(type, x) / max(size, ALL(1));
    return negate_where(mix(whole, ALL(0), equal(y, ALL(0))), (x ^ y) & SIGN_BIT);
}

BINARY(V, INTEGER(fmod)) {
    return negate_where(INTEGER(abs)(type, x) % max(INTEGER(abs)(type, y), ALL(1)), x & SIGN_BIT);
}

BINARY(V, INTEGER(remainder)) {
    V rest = INTEGER(fmod)(type, x, y);
    return mix(rest + y, rest, either(equal(rest, ALL(0)), equal((x ^ y) & SIGN_BIT, ALL(0))));
}

// Floats, as their bits.

#define LEADING_ONE (ALL(1) << FRACTION_BITS)
#define INFINITE (TOP - LEADING_ONE)
#define SIZE(x) ((x) & ~TOP)
#define IS_NAN(x) greaterThan(SIZE(x), INFINITE)

// Integers that sort as the floats do. Both zeros have one key.
V order_key(V x) {
    return negate_where(SIZE(x), x) ^ TOP;
}

uvec4 unless_nan(bvec4 holds, V x, V y) {
    return uvec4(both(holds, not(either(IS_NAN(x), IS_NAN(y)))));
}

// -0 counts as less than +0 here.
V extreme(V x, V y, bool greatest) {
    V x_key = mix(~x, x | TOP, lessThan(x, TOP)), y_key = mix(~y, y | TOP, lessThan(y, TOP));
    V result = mix(x, y, greatest ? lessThan(x_key, y_key) : lessThan(y_key, x_key));
    return mix(mix(result, y, IS_NAN(y)), x, IS_NAN(x));
}

SELECTION(FLOAT(select))
UNARY(V, FLOAT(neg)) { return x ^ TOP; }
UNARY(V, FLOAT(abs)) { return SIZE(x); }
UNARY(V, FLOAT(relu)) { return mix(ALL(0), x, greaterThan(x - TOP, INFINITE)); }
BINARY(V, FLOAT(minimum)) { return extreme(x, y, false); }
BINARY(V, FLOAT(maximum)) { return extreme(x, y, true); }
PREDICATE(FLOAT(is_nan)) { return uvec4(IS_NAN(x)); }
PREDICATE(FLOAT(is_inf)) { return uvec4(equal(SIZE(x), INFINITE)); }
PREDICATE(FLOAT(is_finite)) { return uvec4(lessThan(SIZE(x), INFINITE)); }
COMPARISON(FLOAT(eq)) { return unless_nan(equal(order_key(x), order_key(y)), x, y); }
COMPARISON(FLOAT(ne)) { return FLOAT(eq)(type, x, y) ^ 1; }
COMPARISON(FLOAT(lt)) { return unless_nan(lessThan(order_key(x), order_key(y)), x, y); }
COMPARISON(FLOAT(le)) { return unless_nan(lessThanEqual(order_key(x), order_key(y)), x, y); }
COMPARISON(FLOAT(gt)) { return FLOAT(lt)(type, y, x); }
COMPARISON(FLOAT(ge)) { return FLOAT(le)(type, y, x); }

// A magnitude is its digits times 2^scale, in units of half the least subnormal.
V scale_of(V size) {
    return max(size >> FRACTION_BITS, ALL(1));
}

V digits_of(V size) {
    return size - (scale_of(size) - 1 << FRACTION_BITS);
}

// Long division of the digits, which is exact. A round takes as many bits as there is room for.
BINARY(V, FLOAT(fmod)) {
    const uint ROOM = BITS - FRACTION_BITS - 1;
    V scale = scale_of(SIZE(y)), divisor = max(digits_of(SIZE(y)), ALL(1));
    V rest = digits_of(SIZE(x)), shift = ALL(0), left = max(scale_of(SIZE(x)), scale) - scale;
    do {
        shift = min(left, ALL(ROOM));
        rest = (rest << shift) % divisor;
        left -= shift;
    } while (left != ALL(0));
    // Brings the leading one back to its place, as far as the scale allows.
    [[unroll]] for (uint bits = BITS / 2; bits > 0; bits /= 2) {
        bvec4 fits = both(lessThan(rest, LEADING_ONE * 2 >> bits), greaterThan(scale, ALL(bits)));
        rest = mix(rest, rest << bits, fits);
        scale = mix(scale, scale - bits, fits);
    }
    V size = mix(rest + (scale - 1 << FRACTION_BITS), ALL(0), equal(rest, ALL(0)));
    V result = mix(size | x & TOP, x, lessThan(SIZE(x), SIZE(y)));
    bvec4 is_real = both(lessThan(SIZE(x), INFINITE), lessThan(SIZE(y) - 1, INFINITE));
    return mix(INFINITE | LEADING_ONE >> 1, result, is_real);
}

BINARY(V, FLOAT(add));

BINARY(V, FLOAT(remainder)) {
    V rest = FLOAT(fmod)(type, x, y);
    V floored = mix(FLOAT(add)(type, rest, y), rest, lessThan(rest ^ y, TOP));
    floored = mix(mix(floored, y, equal(y ^ rest & TOP ^ TOP, INFINITE)), rest, IS_NAN(rest));
    return mix(floored, y & TOP, equal(SIZE(rest), ALL(0)));
}
