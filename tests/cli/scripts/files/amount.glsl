#define AMOUNT 1000
