rule:
  meta:
    name: use TLS
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Command and Control::Encrypted Channel [T1573]
    binloupe/severity: info
  features:
    - or:
      - api: SSL_connect
      - api: SSL_accept
      - api: SSL_do_handshake
      - api: gnutls_handshake
      - api: SSLHandshake
      - api: InitializeSecurityContext
      - api: System.Net.Security.SslStream::AuthenticateAsClient
