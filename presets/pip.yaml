each: {protocol: rest, access: read-only}
with_public:
