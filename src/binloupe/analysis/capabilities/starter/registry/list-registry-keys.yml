rule:
  meta:
    name: list registry keys
    namespace: registry
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Query Registry [T1012]
    mbc:
      - Operating System::Registry::Query Registry Key [C0036.005]
    binloupe/severity: info
  features:
    - or:
      - api: RegEnumKey
      - api: RegEnumKeyEx
      - api: RegEnumValue
      - api: Microsoft.Win32.RegistryKey::GetSubKeyNames
