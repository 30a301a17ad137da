.intel_syntax noprefix
.text
.globl _f
_f:
  push edi
  push dword ptr [esp+8]
  call dword ptr [__imp__get]
  mov edi,eax
  add esp,4
  push dword ptr [esp+12]
  call dword ptr [__imp__use]
  add esp,4
  push dword ptr [esp+16]
  mov ecx,[edi]
  push edi
  call dword ptr [ecx+0x80]
  push 1
  mov edi,eax
  call dword ptr [__imp__done]
  push dword ptr [esp+16]
  call dword ptr [__imp__done]
  add esp,8
  mov eax,edi
  pop edi
  ret
.globl _main
_main:
  push 3
  push 2
  push 1
  call _f
  add esp,12
  ret
