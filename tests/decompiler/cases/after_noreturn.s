.syntax unified
.thumb
.globl start
.type start,%function
start: push {r4,lr}
 movs r1,#0
 ldr r3,=0x20000000
 ldr r2,=0x20000100
1: cmp r3,r2
 blo 2f
 bl app_main
2: stm r3!,{r1}
 b 1b
.size start,.-start
