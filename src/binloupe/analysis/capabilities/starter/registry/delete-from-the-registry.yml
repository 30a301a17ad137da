rule:
  meta:
    name: delete from the registry
    namespace: registry
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Modify Registry [T1112]
    mbc:
      - Operating System::Registry::Delete Registry Key [C0036.002]
    binloupe/severity: info
  features:
    - or:
      - api: RegDeleteKey
      - api: RegDeleteKeyEx
      - api: RegDeleteValue
      - api: RegDeleteTree
      - api: SHDeleteKey
      - api: Microsoft.Win32.RegistryKey::DeleteValue
      - api: Microsoft.Win32.RegistryKey::DeleteSubKey
