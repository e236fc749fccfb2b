/* Holds a pod's namespaces open until it is told to stop. */
#include <signal.h>

int main(void) {
    sigset_t stop;
    int received;
    signal(SIGCHLD, SIG_IGN);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, 0);
    return sigwait(&stop, &received);
}
