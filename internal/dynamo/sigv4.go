package dynamo

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	signingAlgorithm = "AWS4-HMAC-SHA256"
	signingTime      = "20060102T150405Z"
	// maxClockSkew is how long a signature is good for, either side of its date.
	maxClockSkew = 15 * time.Minute
)

// A signature is the Authorization header of Signature Version 4.
type signature struct {
	keyID   string
	scope   []string // date, region, service and terminator
	headers []string
	value   string
}

func parseSignature(header string) (s signature, ok bool) {
	parameters, ok := strings.CutPrefix(header, signingAlgorithm+" ")
	for parameter := range strings.SplitSeq(parameters, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "Credential":
			parts := strings.Split(value, "/")
			s.keyID, s.scope = parts[0], parts[1:]
		case "SignedHeaders":
			s.headers = strings.Split(value, ";")
		case "Signature":
			s.value = value
		}
	}
	return s, ok && len(s.scope) == 4 && s.value != "" && slices.Contains(s.headers, "host") && slices.Contains(s.headers, "x-amz-target")
}

// authenticate verifies a request's signature and returns the role of its access key.
func authenticate(authority *auth.Authority, r *http.Request, body []byte, now time.Time) (role string, err error) {
	header, date := r.Header.Get("Authorization"), r.Header.Get("X-Amz-Date")
	if header == "" {
		return "", fault.New(fault.MissingToken, "Request is missing Authentication Token")
	}
	s, ok := parseSignature(header)
	signedAt, err := time.Parse(signingTime, date)
	if !ok || err != nil {
		return "", fault.New(fault.IncompleteSignature, "Authorization header requires 'Credential', 'Signature' and 'SignedHeaders' "+
			"(with host and x-amz-target) parameters, and an 'X-Amz-Date' header.")
	}
	key, ok := authority.AccessKey(s.keyID)
	switch {
	case !ok:
		return "", fault.New(fault.UnrecognizedClient, "The security token included in the request is invalid.")
	case now.Sub(signedAt).Abs() > maxClockSkew:
		return "", fault.New(fault.InvalidSignature, "Signature expired: %s is more than 15 min. from %s", date, now.UTC().Format(signingTime))
	case s.scope[0] != date[:len("20060102")] || s.scope[2] != "dynamodb":
		return "", fault.New(fault.InvalidSignature, "Credential should be scoped to the request's date and to correct service: 'dynamodb'.")
	case !hmac.Equal([]byte(s.value), []byte(s.compute(key.Secret, date, r, body))):
		return "", fault.New(fault.InvalidSignature, "The request signature we calculated does not match the signature you provided. "+
			"Check your AWS Secret Access Key and signing method.")
	}
	return key.Role, nil
}

func (s signature) compute(secret, date string, r *http.Request, body []byte) string {
	canonical := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for _, name := range s.headers {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		canonical = append(canonical, name+":"+strings.Join(strings.Fields(value), " "))
	}
	canonical = append(canonical, "", strings.Join(s.headers, ";"), hashHex(body))
	toSign := strings.Join([]string{signingAlgorithm, date, strings.Join(s.scope, "/"), hashHex([]byte(strings.Join(canonical, "\n")))}, "\n")
	key := []byte("AWS4" + secret)
	for _, step := range slices.Concat(s.scope, []string{toSign}) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func hashHex(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}
