// A client of a sandbox's listener that does everything through go-spiffe, the library that SPIRE is
// built on.
//
//	bundle DOMAIN PEM              prints those authorities as a SPIFFE bundle
//	token DOMAIN BUNDLE TOKEN AUD  validates a JWT-SVID and prints its subject
//	call BUNDLE SVID KEY ID URL    calls URL by mutual TLS, if the server proves to be ID
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	args := os.Args[2:]
	switch os.Args[1] {
	case "bundle":
		authorities := must(x509bundle.Load(must(spiffeid.TrustDomainFromString(args[0])), args[1]))
		os.Stdout.Write(must(spiffebundle.FromX509Bundle(authorities).Marshal()))
	case "token":
		bundle := must(spiffebundle.Load(must(spiffeid.TrustDomainFromString(args[0])), args[1]))
		fmt.Print(must(jwtsvid.ParseAndValidate(args[2], bundle, args[3:])).ID)
	case "call":
		server := must(spiffeid.FromString(args[3]))
		bundle := must(spiffebundle.Load(server.TrustDomain(), args[0]))
		svid := must(x509svid.Load(args[1], args[2]))
		config := tlsconfig.MTLSClientConfig(svid, bundle, tlsconfig.AuthorizeID(server))
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
		must(io.Copy(os.Stdout, must(client.Get(args[4])).Body))
	}
}
