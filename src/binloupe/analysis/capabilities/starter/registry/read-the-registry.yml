rule:
  meta:
    name: read the registry
    namespace: registry
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Query Registry [T1012]
    mbc:
      - Operating System::Registry::Query Registry Value [C0036.006]
    binloupe/severity: info
  features:
    - or:
      - api: RegQueryValue
      - api: RegQueryValueEx
      - api: RegGetValue
      - api: SHGetValue
      - api: NtQueryValueKey
      - api: ZwQueryValueKey
      - api: Microsoft.Win32.RegistryKey::GetValue
      - api: Microsoft.Win32.Registry::GetValue
