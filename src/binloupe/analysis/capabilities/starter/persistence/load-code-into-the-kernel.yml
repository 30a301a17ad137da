rule:
  meta:
    name: load code into the kernel
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Boot or Logon Autostart Execution::Kernel Modules and Extensions [T1547.006]
    binloupe/term: driver or kernel module loading
    binloupe/severity: low
  features:
    - or:
      - api: init_module
      - api: finit_module
      - api: kmod_module_insert_module
      - api: kmod_module_probe_insert_module
      - api: NtLoadDriver
      - api: ZwLoadDriver
      - api: KextManagerLoadKextWithURL
