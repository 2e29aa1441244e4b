/* Valid C99 and C++11, as the header must be. */
#include <kerntap/jit.h>

int main(void) {
    static const unsigned char code[] = {0xc3};
    struct kerntap_jit *jit;
    return kerntap_jit_open(KERNTAP_JIT_DUMP, &jit) != 0 ||
           kerntap_jit_announce(jit, "from_consumer", code, sizeof code) < 0 || kerntap_jit_close(jit) != 0;
}
