rule:
  meta:
    name: read from another process
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Collection::Data from Local System [T1005]
    binloupe/severity: low
  features:
    - or:
      - api: ReadProcessMemory
      - api: NtReadVirtualMemory
      - api: process_vm_readv
      - api: mach_vm_read
      - api: mach_vm_read_overwrite
