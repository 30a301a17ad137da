rule:
  meta:
    name: use Base64
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information [T1027]
    mbc:
      - Data::Encode Data::Base64 [C0026.001]
    binloupe/severity: info
  features:
    - or:
      - substring: "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
      - api: System.Convert::FromBase64String
      - api: System.Convert::ToBase64String
