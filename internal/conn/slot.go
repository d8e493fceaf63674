package conn

import "strings"

// HashTag returns the part of a key that decides its Cluster slot, and whether
// that is a {tag} rather than the whole key.
func HashTag(key string) (string, bool) {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return tag, true
	}
	return key, false
}

// Slot returns a key's Cluster slot. go-redis keeps its own version private.
func Slot(key string) int {
	tag, _ := HashTag(key)
	var crc uint16 // CRC-16/XMODEM
	for i := range len(tag) {
		x := crc>>8 ^ uint16(tag[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % 16384)
}
