rule:
  meta:
    name: read stored passwords
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Credential Access::Credentials from Password Stores [T1555]
    binloupe/term: credential access
    binloupe/severity: low
  features:
    - or:
      - api: CredEnumerate
      - api: CredRead
      - api: SecKeychainFindGenericPassword
      - api: SecKeychainFindInternetPassword
      - api: getspnam
      - api: getspnam_r
      - api: getspent
