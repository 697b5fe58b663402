#include "passes/rows_size.h"

#include "base/checked.h"

Size size_unknown(Unknowns *unknowns) {
    return (Size){.factor = 1, .unknown_count = 1, .unknowns = {unknowns->count++}};
}

bool size_is_number(Size size) {
    return !size.opaque && !size.has_rows && size.unknown_count == 0;
}

bool size_is(Size size, int64_t number) {
    return size_is_number(size) && size.factor == number;
}

bool size_is_natural(Size size) {
    return !size.opaque && size.factor >= 0;
}

bool size_equal(Size a, Size b) {
    bool equal = !a.opaque && !b.opaque && a.factor == b.factor && a.has_rows == b.has_rows &&
                 a.unknown_count == b.unknown_count;
    for (int i = 0; equal && i < a.unknown_count; i++) {
        equal = a.unknowns[i] == b.unknowns[i];
    }
    return equal;
}

static void insert_unknown(Size *size, int unknown) {
    int place = size->unknown_count++;
    for (; place > 0 && size->unknowns[place - 1] > unknown; place--) {
        size->unknowns[place] = size->unknowns[place - 1];
    }
    size->unknowns[place] = unknown;
}

bool size_multiply(Unknowns *unknowns, Size a, Size b, Size *product) {
    bool has_rows = a.has_rows || b.has_rows;
    int64_t factor = 0;
    bool fits = checked_mul(a.factor, b.factor, &factor);
    if (fits && size_is_number(a) && size_is_number(b)) {
        *product = SIZE_OF(factor);
        return true;
    }
    if (!fits || !size_is_natural(a) || !size_is_natural(b)) {
        *product = SIZE_OPAQUE;
        return !has_rows;
    }
    if (a.unknown_count + b.unknown_count > MAX_UNKNOWNS) {
        *product = size_unknown(unknowns);
    } else {
        *product = a;
        product->factor = factor;
        for (int i = 0; i < b.unknown_count; i++) {
            insert_unknown(product, b.unknowns[i]);
        }
    }
    product->has_rows = has_rows;
    return !(a.has_rows && b.has_rows);
}

bool size_divide(Size a, Size b, Size *quotient) {
    if (!size_is_natural(a) || !size_is_natural(b) || b.factor == 0 || a.factor % b.factor != 0 ||
        (b.has_rows && !a.has_rows)) {
        return false;
    }
    Size result = {.factor = a.factor / b.factor, .has_rows = a.has_rows && !b.has_rows};
    int cancelled = 0;
    for (int i = 0; i < a.unknown_count; i++) {
        if (cancelled < b.unknown_count && b.unknowns[cancelled] == a.unknowns[i]) {
            cancelled++;
        } else {
            result.unknowns[result.unknown_count++] = a.unknowns[i];
        }
    }
    *quotient = result;
    return cancelled == b.unknown_count;
}

Size size_add(Unknowns *unknowns, Size a, Size b) {
    int64_t sum = 0;
    if (size_is(a, 0) || size_is(b, 0)) {
        return size_is(a, 0) ? b : a;
    }
    if (size_is_number(a) && size_is_number(b)) {
        return checked_add(a.factor, b.factor, &sum) ? SIZE_OF(sum) : SIZE_OPAQUE;
    }
    return size_is_natural(a) && size_is_natural(b) ? size_unknown(unknowns) : SIZE_OPAQUE;
}
