    mov x0, #1                      // AF_UNIX
    mov x1, #1                      // SOCK_STREAM
    mov x2, #0
    mov x8, #198                    // socket
    svc #0
    mov x19, x0
    ldr x1, [sp, #16]               // the first argument becomes an address when its family is put before it
    mov w2, #1
    strh w2, [x1, #-2]!
    mov x2, #110
    mov x8, #203                    // connect
    svc #0
    cbnz x0, 8f
    sub sp, sp, #0x41, lsl #12      // two entries for ppoll, then the buffer
    mov x0, #1
    mov x1, sp
    mov x2, #1
    mov x8, #64                     // write the byte that says "connected"
    svc #0
3:  mov w0, #1                      // POLLIN
    stp wzr, w0, [sp]
    stp w19, w0, [sp, #8]
    mov x0, #30                     // seconds of silence
    stp x0, xzr, [sp, #16]
    mov x0, sp
    mov x1, #2
    add x2, sp, #16
    mov x3, #0
    mov x8, #73                     // ppoll
    svc #0
    cmp x0, #0
    b.le 8f
    ldrh w2, [sp, #14]
    cmp w2, #0
    mov x3, #1
    csel x0, x19, xzr, ne           // from the socket to standard output, if it has anything
    csel x20, x3, x19, ne           // or else from standard input to the socket
    add x1, sp, #16
    mov x2, #0x40000
    mov x8, #63                     // read
    svc #0
    cmp x0, #0
    b.le 8f
    mov x2, x0
5:  mov x0, x20
    mov x8, #64                     // write, until all is out
    svc #0
    cmp x0, #0
    b.le 8f
    add x1, x1, x0
    subs x2, x2, x0
    b.ne 5b
    b 3b
8:  mov x0, #0
    mov x8, #93                     // exit
    svc #0
