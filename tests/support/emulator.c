/* Criterion re-executes the program for each test, which would leave QEMU: the test would fail to
 * start, or silently run on the real processor. PK_TEST_EMULATOR names the QEMU to stay in. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int execve(const char *path, char *const argv[],
                                                  char *const envp[]) {
    char *emulator = getenv("PK_TEST_EMULATOR");
    if (!emulator)
        return (int)syscall(SYS_execve, path, argv, envp);
    char *emulated[] = {emulator, "-0", argv[0], (char *)path, NULL};
    return (int)syscall(SYS_execve, emulator, emulated, envp);
}
