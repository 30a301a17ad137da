.intel_syntax noprefix
.globl f
.type f, @function
f:  lea eax, [rsi + 200]
    cwde
    add eax, 1000
    ret
.size f, . - f
