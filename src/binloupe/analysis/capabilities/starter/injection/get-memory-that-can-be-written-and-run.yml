rule:
  meta:
    name: get memory that can be written and run
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Memory::Allocate Memory [C0007]
    binloupe/term: RWX memory
    binloupe/severity: low
  features:
    - or:
      - basic block:
        - and:
          - or:
            - api: VirtualAlloc
            - api: VirtualProtect
          - number: 0x40 = PAGE_EXECUTE_READWRITE
      - basic block:
        - and:
          - or:
            - api: mmap
            - api: mprotect
          - number: 7 = PROT_READ | PROT_WRITE | PROT_EXEC
