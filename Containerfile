# `./dev image` builds this. Its context is a folder that packaging/build-image.sh fills from the build machine.
FROM scratch

# The CA certificates, for clouds and BMCs, and the libraries that the programs are linked to.
COPY system/ /
COPY --chmod=755 drover drover-agent /usr/bin/

LABEL org.opencontainers.image.title=drover \
      org.opencontainers.image.description="Manages the whole life of Kubernetes nodes" \
      org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/bin
# With a heap for each thread, memory that one has freed is of no use to the others.
ENV MALLOC_ARENA_MAX=1
USER 65532:65532
ENTRYPOINT ["drover"]
