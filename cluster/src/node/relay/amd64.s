    mov edi, 1                      // AF_UNIX
    mov esi, 1                      // SOCK_STREAM
    xor edx, edx
    mov eax, 41                     // socket
    syscall
    mov ebx, eax
    mov rsi, [rsp + 16]             // the first argument becomes an address when its family is put before it
    sub rsi, 2
    mov word ptr [rsi], 1
    mov edi, ebx
    mov edx, 110
    mov eax, 42                     // connect
    syscall
    test eax, eax
    jnz 8f
    sub rsp, 0x41000                // two entries for poll, then the buffer
    mov edi, 1
    mov rsi, rsp
    mov edx, 1
    mov eax, 1                      // write the byte that says "connected"
    syscall
3:  mov dword ptr [rsp], 0
    mov dword ptr [rsp + 4], 1      // POLLIN
    mov dword ptr [rsp + 8], ebx
    mov dword ptr [rsp + 12], 1
    mov rdi, rsp
    mov esi, 2
    mov edx, 30000                  // ms of silence
    mov eax, 7                      // poll
    syscall
    test eax, eax
    jle 8f
    mov edi, ebx                    // from the socket to standard output, if it has anything
    mov ebp, 1
    cmp word ptr [rsp + 14], 0
    jne 4f
    xor edi, edi                    // or else from standard input to the socket
    mov ebp, ebx
4:  lea rsi, [rsp + 16]
    mov edx, 0x40000
    xor eax, eax                    // read
    syscall
    test eax, eax
    jle 8f
    mov edx, eax
    mov edi, ebp
5:  mov eax, 1                      // write, until all is out
    syscall
    test eax, eax
    jle 8f
    add rsi, rax
    sub edx, eax
    jnz 5b
    jmp 3b
8:  xor edi, edi
    mov eax, 60                     // exit
    syscall
