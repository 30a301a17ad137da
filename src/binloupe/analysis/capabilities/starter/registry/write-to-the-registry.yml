rule:
  meta:
    name: write to the registry
    namespace: registry
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Modify Registry [T1112]
    mbc:
      - Operating System::Registry::Set Registry Key [C0036.001]
    binloupe/severity: info
  features:
    - or:
      - api: RegSetValue
      - api: RegSetValueEx
      - api: RegSetKeyValue
      - api: SHSetValue
      - api: NtSetValueKey
      - api: ZwSetValueKey
      - api: Microsoft.Win32.RegistryKey::SetValue
      - api: Microsoft.Win32.Registry::SetValue
