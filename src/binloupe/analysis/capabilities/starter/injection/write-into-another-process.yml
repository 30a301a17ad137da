rule:
  meta:
    name: write into another process
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Process Injection [T1055]
    mbc:
      - Defense Evasion::Process Injection [E1055]
    binloupe/term: process injection
    binloupe/severity: low
  features:
    - or:
      - api: WriteProcessMemory
      - api: NtWriteVirtualMemory
      - api: ZwWriteVirtualMemory
      - api: process_vm_writev
      - api: mach_vm_write
