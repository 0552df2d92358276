each: {protocol: rest, access: read-only}
