rule:
  meta:
    name: run code in another process through an APC
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Process Injection::Asynchronous Procedure Call [T1055.004]
    mbc:
      - Defense Evasion::Process Injection [E1055]
    binloupe/term: APC injection
    binloupe/severity: high
  features:
    - and:
      - match: write into another process
      - or:
        - api: VirtualAllocEx
        - api: NtAllocateVirtualMemory
      - or:
        - api: QueueUserAPC
        - api: NtQueueApcThread
